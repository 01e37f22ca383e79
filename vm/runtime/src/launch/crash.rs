//! What is printed when the VM itself fails: the cause, the Java stack and the native stack.

use std::backtrace::Backtrace;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::base::console;
use crate::base::signals::swap_handler;
use crate::base::vm::{try_vm, vm};
use crate::model::backtrace;
use crate::model::thread::Thread;

const FAULTS: [(i32, &str); 4] =
    [(libc::SIGSEGV, "SIGSEGV"), (libc::SIGBUS, "SIGBUS"), (libc::SIGILL, "SIGILL"), (libc::SIGFPE, "SIGFPE")];

pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        // The optimizing compiler catches its own panics, and drops the compilation.
        if !rjvm_jit::is_compiling() || vm().options.flags.abort_on_compilation_failure.is_on() {
            report(&panic.to_string(), None);
        }
    }));
    let [handler] = addresses![on_fault];
    // With `SA_NODEFER`, a fault while reporting still ends in `abort`.
    FAULTS
        .iter()
        .for_each(|&(signal, _)| _ = swap_handler(signal, Some((handler, libc::SA_SIGINFO | libc::SA_NODEFER))));
}

extern "C" fn on_fault(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    if signal == libc::SIGBUS && give_up_access(&mut context.uc_mcontext.gregs) {
        return;
    }
    let name = FAULTS.iter().find(|fault| fault.0 == signal).map_or("signal", |fault| fault.1);
    let [pc, fp] = [libc::REG_RIP, libc::REG_RBP].map(|register| context.uc_mcontext.gregs[register as usize] as usize);
    // SAFETY: these signals carry an address.
    report(&format!("{name} at pc={pc:#x}, accessing {:p}", unsafe { info.si_addr() }), Some((pc, fp)));
}

/// Says whether the thread can go on, which it can after an access to a truncated file that is mapped.
fn give_up_access(registers: &mut [libc::greg_t]) -> bool {
    let [pc, sp] = [libc::REG_RIP as usize, libc::REG_RSP as usize];
    let recover =
        |thread: &Thread| vm().engine.after_bus_error(&thread.context, registers[pc] as usize, registers[sp] as usize);
    let Some((next_pc, next_sp)) = Thread::try_current().and_then(recover) else { return false };
    (registers[pc], registers[sp]) = (next_pc as _, next_sp as _);
    true
}

fn report(cause: &str, registers: Option<(usize, usize)>) {
    /// The fault may have left a lock held that the report needs.
    const SECONDS_TO_REPORT: u32 = 30;
    static REPORTING: AtomicBool = AtomicBool::new(false);
    if REPORTING.swap(true, SeqCst) {
        std::process::abort();
    }
    swap_handler(libc::SIGALRM, Some((libc::SIG_DFL, 0)));
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(SECONDS_TO_REPORT) };
    describe(cause, registers);
    // SAFETY: as above.
    unsafe { libc::alarm(0) };
    let Some(flags) = try_vm().map(|vm| &vm.options.flags) else { std::process::abort() };
    if flags.on_error.is_on() {
        console::run_commands(flags.on_error.name, &flags.on_error.text());
    }
    if !flags.create_core_dump.is_on() {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(1) }
    }
    std::process::abort();
}

/// Each part goes out as soon as it is known, since the next may fail.
fn describe(cause: &str, registers: Option<(usize, usize)>) {
    let pattern = try_vm().map(|vm| vm.options.flags.error_file.text()).filter(|pattern| !pattern.is_empty());
    let path = crate::base::machine::with_process_id(pattern.as_deref().unwrap_or("hs_err_pid%p.log"));
    let mut file = File::options().append(true).create(true).mode(0o600).open(&path).ok();
    let mut say = |text: String| {
        eprintln!("{text}");
        file.iter_mut().for_each(|file| _ = writeln!(file, "{text}"));
    };
    say(format!("#\n# A fatal error has been detected by rjava:\n#\n#  {}\n#", cause.replace('\n', "\n#  ")));
    // The native stack can always be walked, so it comes first.
    say(format!("\nNative frames:\n{}", Backtrace::force_capture()));
    if let Some(thread) = Thread::try_current() {
        thread.pretend_to_run();
        if let Some((pc, fp)) = registers.filter(|&(pc, _)| rjvm_heap::memory::CODE_CACHE.contains(pc)) {
            thread.context.unwind_to(rjvm_jit::frame::Anchor::at(fp, pc));
        }
        say(format!("Java frames of \"{}\":\n{}", thread.name(), backtrace::stack_of(thread)));
    }
    if file.is_some() {
        eprintln!("# This report is saved as {path}");
    }
}
