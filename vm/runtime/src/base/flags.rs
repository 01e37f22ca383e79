//! The `-XX` flags. One table gives each its type, default and help.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::base::log::parse_size;

/// A flag's value. Cells let the management interface change it while the program runs.
#[derive(Debug)]
pub enum FlagValue {
    Switch(AtomicU64),
    /// With the range that it may have.
    Number(AtomicU64, std::ops::RangeInclusive<u64>),
    /// The bits of a float from 0 to 100.
    Percentage(AtomicU64),
    Text(Mutex<String>),
}

#[derive(Debug)]
pub struct Flag {
    pub name: &'static str,
    pub help: &'static str,
    pub value: FlagValue,
    pub origin: Mutex<Origin>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// Tools may change it while the program runs.
    Manageable,
    /// Each use adds a line to its text.
    Cumulative,
    /// It tells programs a fact of this VM, and can't be set.
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Default = 1,
    CommandLine = 2,
    Management = 3,
    Ergonomic = 6,
    Attach = 7,
}

fn switch(on: bool) -> FlagValue {
    FlagValue::Switch(u64::from(on).into())
}

fn number(default: u64, range: std::ops::RangeInclusive<u64>) -> FlagValue {
    FlagValue::Number(default.into(), range)
}

/// Bytes, where 0 lets the VM choose.
fn size() -> FlagValue {
    number(0, 0..=u64::MAX >> 8)
}

fn percentage(default: f64) -> FlagValue {
    FlagValue::Percentage(default.to_bits().into())
}

fn text() -> FlagValue {
    FlagValue::Text(Mutex::default())
}

macro_rules! flags {
    ($($field:ident $name:literal $value:expr, $($role:ident,)? $help:literal;)*) => {
        #[derive(Debug)]
        pub struct Flags { $(#[doc = $help] pub $field: Flag,)* }

        impl Default for Flags {
            fn default() -> Flags {
                Flags { $($field: Flag { name: $name, help: $help, value: $value, origin: Mutex::new(Origin::Default), role: [$(Role::$role,)? Role::Ordinary][0] },)* }
            }
        }

        impl Flags {
            pub fn all(&self) -> impl Iterator<Item = &Flag> {
                [$(&self.$field),*].into_iter()
            }
        }
    };
}

flags! {
    initial_heap_size "InitialHeapSize" size(), "The heap's first size (-Xms). By default InitialRAMPercentage of memory.";
    max_heap_size "MaxHeapSize" size(), "The heap's largest size (-Xmx). By default MaxRAMPercentage of memory.";
    min_heap_size "MinHeapSize" size(), "The heap's least size, and so its least first size.";
    aggressive_heap "AggressiveHeap" switch(false), "Give the heap half of the memory from the start.";
    max_ram "MaxRAM" size(), "The memory from which the heap's sizes are chosen. By default the machine's or the container's.";
    max_ram_percentage "MaxRAMPercentage" percentage(25.0), "The default heap limit, as a share of that memory.";
    min_ram_percentage "MinRAMPercentage" percentage(50.0), "The same, where it gives less than 125 MB.";
    initial_ram_percentage "InitialRAMPercentage" percentage(1.5625), "The heap's default first size, as a share of that memory.";
    max_ram_fraction "MaxRAMFraction" number(4, 1..=u64::MAX), "MaxRAMPercentage as a divisor.";
    min_ram_fraction "MinRAMFraction" number(2, 1..=u64::MAX), "MinRAMPercentage as a divisor.";
    initial_ram_fraction "InitialRAMFraction" number(64, 1..=u64::MAX), "InitialRAMPercentage as a divisor.";
    ergonomic_heap_limit "ErgoHeapSizeLimit" size(), "The most that the default heap limit may be.";
    use_container_support "UseContainerSupport" switch(true), "Take a container's limits for the machine's memory and processors.";
    always_pre_touch "AlwaysPreTouch" switch(false), "Make the heap resident as it grows, and not as it is used.";
    use_transparent_huge_pages "UseTransparentHugePages" switch(true), "Ask the kernel for huge pages for the heap.";
    new_size "NewSize" size(), "The young generation's first and least size. -Xmn sets both this and MaxNewSize.";
    max_new_size "MaxNewSize" size(), "The young generation's largest size.";
    new_ratio "NewRatio" number(2, 1..=1 << 20), "The old generation's size over the young one's.";
    survivor_ratio "SurvivorRatio" number(8, 1..=1 << 20), "Eden's size over one survivor space's.";
    max_tenuring_threshold "MaxTenuringThreshold" number(15, 0..=16), "The most collections that an object survives before it is promoted.";
    target_survivor_ratio "TargetSurvivorRatio" number(50, 0..=100), "The tenuring threshold falls when survivors fill more than this percentage of their space.";
    min_heap_free_ratio "MinHeapFreeRatio" number(40, 0..=100), Manageable, "After a full collection, the old generation grows until this percentage of it is free.";
    max_heap_free_ratio "MaxHeapFreeRatio" number(70, 0..=100), Manageable, "After full collections, the old generation shrinks until at most this percentage of it is free.";
    soft_ref_lru_policy "SoftRefLRUPolicyMSPerMB" number(1000, 0..=1 << 32), "The milliseconds that an unused soft reference lasts for each free MiB.";
    use_gc_overhead_limit "UseGCOverheadLimit" switch(true), "Throw OutOfMemoryError when the program does little but collect. Not with the Serial old generation.";
    gc_time_limit "GCTimeLimit" number(98, 0..=100), "That is: when collections take more than this percentage of the time,";
    gc_heap_free_limit "GCHeapFreeLimit" number(2, 0..=100), "and leave less than this percentage of the heap free.";
    use_serial_gc "UseSerialGC" switch(false), "Collect with one thread. The default on one processor.";
    use_parallel_gc "UseParallelGC" switch(false), "Collect both generations with several threads. The default on more processors.";
    use_parallel_old_gc "UseParallelOldGC" switch(false), "The same. Turned off, it makes that collector's full collections serial.";
    use_par_new_gc "UseParNewGC" switch(false), "Collect the young generation with several threads.";
    use_conc_mark_sweep_gc "UseConcMarkSweepGC" switch(false), "Collect the old generation while the program runs. It implies UseParNewGC.";
    cms_initiating_occupancy "CMSInitiatingOccupancyFraction" number(75, 0..=100), "How full the old generation is, in percent, when a concurrent cycle begins.";
    parallel_gc_threads "ParallelGCThreads" number(0, 0..=1024), "The threads of a parallel collection. By default one a processor, and 5 for each 8 beyond 8.";
    print_gc "PrintGC" switch(false), "Log collections in the format of JDK 8, to standard output or to the file of -Xloggc.";
    print_gc_details "PrintGCDetails" switch(false), "The same, with each generation.";
    print_gc_date_stamps "PrintGCDateStamps" switch(false), "Start that log's lines with the date.";
    print_gc_time_stamps "PrintGCTimeStamps" switch(false), "Start that log's lines with the uptime. -Xloggc turns this on.";
    print_tenuring_distribution "PrintTenuringDistribution" switch(false), "Add the survivors' ages to that log.";
    use_gc_log_file_rotation "UseGCLogFileRotation" switch(false), "Start a new -Xloggc file when one is full.";
    number_of_gc_log_files "NumberOfGCLogFiles" number(5, 0..=1000), "How many earlier -Xloggc files are kept.";
    gc_log_file_size "GCLogFileSize" number(8 << 20, 0..=u64::MAX >> 8), "The size at which one is full.";
    disable_explicit_gc "DisableExplicitGC" switch(false), "Ignore System.gc().";
    max_direct_memory_size "MaxDirectMemorySize" number(0, 0..=i64::MAX as u64), "The limit on direct buffers. By default the heap's limit.";
    heap_dump_on_out_of_memory_error "HeapDumpOnOutOfMemoryError" switch(false), Manageable, "Write a heap dump at the first OutOfMemoryError, and one when the process nears its container's limit or MaxRAM.";
    heap_dump_path "HeapDumpPath" text(), Manageable, "That dump's file or folder; %p is the process id. By default java_pid%p.hprof.";
    heap_dump_gzip_level "HeapDumpGzipLevel" number(0, 0..=9), Manageable, "Compress the dumps that flags ask for: 1 is fastest, 9 smallest, and 0 is off.";
    heap_dump_before_full_gc "HeapDumpBeforeFullGC" switch(false), Manageable, "Write a heap dump to HeapDumpPath before each full collection.";
    heap_dump_after_full_gc "HeapDumpAfterFullGC" switch(false), Manageable, "The same after each.";
    heap_dump_from_snapshot "HeapDumpFromSnapshot" switch(true), "Let the program run on during a dump that a tool asks for, where memory allows.";
    track_allocation_sites "TrackAllocationSites" switch(true), "Record where and when each object is made, for dumps and -Xlog:sites.";
    exit_on_out_of_memory_error "ExitOnOutOfMemoryError" switch(false), "Exit with status 3 at the first OutOfMemoryError.";
    crash_on_out_of_memory_error "CrashOnOutOfMemoryError" switch(false), "End as at a fault of the VM at the first OutOfMemoryError.";
    on_out_of_memory_error "OnOutOfMemoryError" text(), Cumulative, "Shell commands to run at the first OutOfMemoryError; %p is the process id.";
    on_error "OnError" text(), Cumulative, "Shell commands to run at a fault of the VM; %p is the process id.";
    error_file "ErrorFile" text(), "The file for the report of such a fault. By default hs_err_pid%p.log.";
    create_core_dump "CreateCoredumpOnCrash" switch(true), "Abort after that report. Otherwise the status is 1.";
    metaspace_size "MetaspaceSize" number(21 << 20, 0..=u64::MAX >> 8), "The size of class metadata that first sets off a collection.";
    max_metaspace_size "MaxMetaspaceSize" number(0, 0..=u64::MAX), "The limit on class metadata. By default there is none.";
    min_metaspace_free_ratio "MinMetaspaceFreeRatio" number(40, 0..=99), "After a collection, the mark rises until this percentage of it is free.";
    max_metaspace_free_ratio "MaxMetaspaceFreeRatio" number(70, 0..=100), "After a collection, the mark falls until at most this percentage of it is free.";
    class_unloading "ClassUnloading" switch(true), "Unload classes with their loaders. -Xnoclassgc turns this off.";
    reserved_code_cache_size "ReservedCodeCacheSize" number(240 << 20, 2 << 20..=2 << 30), "The limit on compiled code; at most 240 MiB is used.";
    trim_native_heap_interval "TrimNativeHeapInterval" number(0, 0..=u32::MAX as u64), "Return the C library's free memory to the system after each so many milliseconds; 0 is never.";
    native_memory_tracking "NativeMemoryTracking" text(), "off stops the sampling of native memory, for dumps and jcmd VM.native_memory. It is on by default, as with summary or detail.";
    print_nmt_statistics "PrintNMTStatistics" switch(false), "Print that account at exit. Needs -XX:+UnlockDiagnosticVMOptions.";
    unlock_diagnostic "UnlockDiagnosticVMOptions" switch(false), "Allow PrintNMTStatistics.";
    print_flags_final "PrintFlagsFinal" switch(false), "Print every flag's value at start-up.";
    print_flags_initial "PrintFlagsInitial" switch(false), "The same, and then exit.";
    print_command_line_flags "PrintCommandLineFlags" switch(false), "Print the flags that were given or chosen, at start-up.";
    print_vm_options "PrintVMOptions" switch(false), "Print each -XX option that was given.";
    print_warnings "PrintWarnings" switch(true), "Say which options are ignored.";
    display_to_stderr "DisplayVMOutputToStderr" switch(false), "Print the VM's own messages and thread dumps on standard error.";
    print_concurrent_locks "PrintConcurrentLocks" switch(false), Manageable, "Add the locks of java.util.concurrent to the thread dump of SIGQUIT.";
    print_class_histogram "PrintClassHistogram" switch(false), Manageable, "Add a class histogram to it.";
    use_perf_data "UsePerfData" switch(true), "Publish counters for jps and jstat, in /tmp/hsperfdata_USER.";
    perf_disable_shared_mem "PerfDisableSharedMem" switch(false), "The opposite.";
    perf_data_save_to_file "PerfDataSaveToFile" switch(false), "Save those counters at exit, in hsperfdata_PID.";
    perf_data_save_file "PerfDataSaveFile" text(), "The same, in this file; %p is the process id.";
    management_server "ManagementServer" switch(false), "Start the JDK's JMX agent. Any -Dcom.sun.management property turns this on.";
    start_attach_listener "StartAttachListener" switch(false), "Listen for jcmd from the start, as with -Xrs, and not from its first signal.";
    disable_attach "DisableAttachMechanism" switch(false), "Refuse jcmd, jmap and jstack.";
    enable_dynamic_agent_loading "EnableDynamicAgentLoading" switch(true), "Let tools load agents into the running program.";
    allow_redefinition_to_add_delete_methods "AllowRedefinitionToAddDeleteMethods" switch(false), "Let agents add and delete private methods that are static or final.";
    thread_stack_size "ThreadStackSize" number(1024, 0..=1 << 20), "A thread's stack in KiB (-Xss).";
    enable_contended "EnableContended" switch(true), "Give @Contended fields cache lines of their own.";
    restrict_contended "RestrictContended" switch(true), "Do that only in the JDK's classes.";
    contended_padding_width "ContendedPaddingWidth" number(128, 0..=8192), "The bytes on each side of such fields.";
    max_java_stack_trace_depth "MaxJavaStackTraceDepth" number(1024, 0..=1 << 30), "The most frames in an exception's stack trace; 0 is all.";
    stack_trace_in_throwable "StackTraceInThrowable" switch(true), "Give exceptions stack traces.";
    compact_strings "CompactStrings" switch(true), "Keep Latin-1 strings in one byte a character.";
    auto_box_cache_max "AutoBoxCacheMax" number(128, 0..=i32::MAX as u64), "The largest Integer that boxing shares.";
    max_fd_limit "MaxFDLimit" switch(true), "Raise the limit on open files as far as the process may.";
    show_code_details "ShowCodeDetailsInExceptionMessages" switch(true), Manageable, "Say in a NullPointerException what was null.";
    show_hidden_frames "ShowHiddenFrames" switch(false), "Keep the frames of lambda forms in stack traces.";
    active_processor_count "ActiveProcessorCount" number(0, 0..=1 << 20), "The number of processors that the program is told of.";
    use_compiler "UseCompiler" switch(true), "Compile hot methods. -Xint turns this off.";
    compile_threshold "CompileThreshold" number(200, 0..=1 << 30), "Calls and loop iterations before a method is compiled. -Xcomp makes it 0.";
    tiered_stop_at_level "TieredStopAtLevel" number(4, 0..=4), "0 only interprets, 1 to 3 stop at the baseline compiler, and 4 optimizes.";
    optimize_threshold "Tier4CompileThreshold" number(10_000, 0..=1 << 30), "Calls and loop iterations in baseline code before a method is optimized. -Xcomp makes it 50.";
    background_compilation "BackgroundCompilation" switch(true), "Run on while a method is optimized. -Xbatch and -Xcomp turn this off.";
    use_counted_loop_safepoints "UseCountedLoopSafepoints" switch(false), "Poll in every loop. By default one that takes only milliseconds does not.";
    deoptimize_a_lot "DeoptimizeALot" switch(false), "Leave optimized code often and for no reason, to test that.";
    verify_graphs "VerifyGraphs" switch(false), "Check the optimizing compiler's work after each of its passes.";
    abort_on_compilation_failure "AbortVMOnCompilationFailure" switch(false), "End the VM at a fault of the optimizing compiler, where it would drop that compilation.";
    print_compilation "PrintCompilation" switch(false), "Print each method as it is compiled.";
    dump_perf_map "DumpPerfMapAtExit" switch(false), "Name compiled code for perf, in /tmp/perf-PID.map.";
    verify_remote "BytecodeVerificationRemote" switch(true), "Verify the classes of loaders other than the boot loader.";
    verify_local "BytecodeVerificationLocal" switch(false), "Verify the classes of the boot loader, and all others.";
    reduce_signal_usage "ReduceSignalUsage" switch(false), "Leave SIGHUP, SIGINT, SIGQUIT and SIGTERM alone (-Xrs).";
    ignore_unrecognized "IgnoreUnrecognizedVMOptions" switch(false), "Skip options that are not known.";
    verify_heap "VerifyAfterGC" switch(false), "Check the whole heap before and after each collection.";
    stress_interval "ScavengeALotInterval" number(0, 0..=u64::MAX), "Collect after this many allocations, and fully each eighth time; 0 is off.";
    use_g1_gc "UseG1GC" switch(false), Fixed, "rjava has no G1.";
    use_z_gc "UseZGC" switch(false), Fixed, "rjava has no ZGC.";
    use_shenandoah_gc "UseShenandoahGC" switch(false), Fixed, "rjava has no Shenandoah.";
    use_compressed_oops "UseCompressedOops" switch(true), Fixed, "A reference takes four bytes.";
    use_compressed_class_pointers "UseCompressedClassPointers" switch(true), Fixed, "An object's header takes twelve bytes.";
    use_compact_object_headers "UseCompactObjectHeaders" switch(false), Fixed, "It never takes eight.";
    use_empty_slots_in_supers "UseEmptySlotsInSupers" switch(true), Fixed, "A class's fields fill the gaps between those that it inherits.";
    object_alignment "ObjectAlignmentInBytes" number(8, 8..=256), Fixed, "It is larger in a heap of more than 30 GiB.";
    use_large_pages "UseLargePages" switch(false), Fixed, "rjava takes no pages from the kernel's pool of large ones.";
    use_string_deduplication "UseStringDeduplication" switch(false), Fixed, "Equal strings don't come to share their bytes.";
    omit_stack_trace_in_fast_throw "OmitStackTraceInFastThrow" switch(false), Fixed, "Hot code's exceptions have stack traces too.";
    tiered_compilation "TieredCompilation" switch(true), Fixed, "Baseline code comes before optimized code.";
}

impl Flags {
    pub fn find(&self, name: &str) -> Option<&Flag> {
        self.all().find(|flag| flag.name == name)
    }

    /// Changes a flag as a tool asks. An error is for the user.
    pub fn manage(&self, name: &str, value: &str, origin: Origin) -> Result<(), String> {
        let flag = self.find(name).ok_or_else(|| format!("flag {name} does not exist"))?;
        if flag.role != Role::Manageable {
            return Err("only 'writeable' flags can be set".into());
        }
        let before = (flag.get() as u64, *flag.origin.lock());
        flag.parse(value, origin).map_err(|why| format!("{name} error: {why}"))?;
        self.check_free_ratios().inspect_err(|_| flag.set(before.0, before.1))
    }

    pub fn check_free_ratios(&self) -> Result<(), String> {
        match (self.min_heap_free_ratio.get(), self.max_heap_free_ratio.get()) {
            (least, most) if least <= most => Ok(()),
            (least, most) => {
                Err(format!("MinHeapFreeRatio ({least}) must be less than or equal to MaxHeapFreeRatio ({most})"))
            }
        }
    }

    pub fn publishes_counters(&self) -> bool {
        self.use_perf_data.is_on() && !self.perf_disable_shared_mem.is_on()
    }
}

impl Flag {
    pub fn is_on(&self) -> bool {
        self.get() != 0
    }

    pub fn is_given(&self) -> bool {
        *self.origin.lock() != Origin::Default
    }

    /// For a percentage, its bits.
    pub fn get(&self) -> usize {
        match &self.value {
            FlagValue::Percentage(bits) => bits.load(Relaxed) as usize,
            FlagValue::Switch(value) | FlagValue::Number(value, _) => value.load(Relaxed) as usize,
            FlagValue::Text(text) => text.lock().len(),
        }
    }

    pub fn text(&self) -> String {
        match &self.value {
            FlagValue::Text(text) => text.lock().clone(),
            FlagValue::Switch(_) => self.is_on().to_string(),
            FlagValue::Number(..) => self.get().to_string(),
            FlagValue::Percentage(_) => format!("{:.6}", f64::from_bits(self.get() as u64)),
        }
    }

    /// As it would be written on a command line.
    pub fn as_option(&self) -> String {
        match self.value {
            FlagValue::Switch(_) => format!("-XX:{}{}", if self.is_on() { '+' } else { '-' }, self.name),
            _ => format!("-XX:{}={}", self.name, self.text()),
        }
    }

    pub fn set(&self, number: u64, origin: Origin) {
        if let FlagValue::Switch(value) | FlagValue::Number(value, _) | FlagValue::Percentage(value) = &self.value {
            value.store(number, Relaxed);
        }
        *self.origin.lock() = origin;
    }

    /// Sets it from text. An error says what it takes.
    pub fn parse(&self, new: &str, origin: Origin) -> Result<(), String> {
        let bits = match &self.value {
            FlagValue::Switch(_) => match new {
                "1" | "true" => 1,
                "0" | "false" => 0,
                _ => return Err("it takes true or false".into()),
            },
            FlagValue::Number(_, range) => parse_size(new)
                .filter(|number| range.contains(number))
                .ok_or_else(|| format!("must have value in range [{}...{}]", range.start(), range.end()))?,
            FlagValue::Percentage(_) => {
                let share = new.parse::<f64>().ok().filter(|share| (0.0..=100.0).contains(share));
                share.ok_or("it takes a percentage")?.to_bits()
            }
            FlagValue::Text(text) => {
                let mut text = text.lock();
                *text = if self.role == Role::Cumulative && !text.is_empty() {
                    format!("{text}\n{new}")
                } else {
                    new.into()
                };
                0
            }
        };
        self.set(bits, origin);
        Ok(())
    }
}
