//! Loading agents' libraries, at start-up or later. A Java agent's is the JDK's `libinstrument`.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;

use parking_lot::Mutex;

use super::environment::Event;
use super::hooks::{announce, call_agent};
use crate::base::library::Library;
use crate::base::options::Agent;
use crate::base::stage;
use crate::base::vm::vm;
use crate::model::{exception, known, string};
use crate::native::jni::java_vm;

/// `jvmtiPhase`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    OnLoad = 1,
    Live = 4,
    Dead = 8,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::OnLoad);

pub(super) fn phase() -> Phase {
    *PHASE.lock()
}

fn open(agent: &Agent) -> Result<Library, String> {
    let open = |path: &[u8]| Library::open(&CString::new(path).map_err(|error| error.to_string())?);
    let name = agent.library.display();
    if agent.is_path {
        return open(agent.library.as_bytes())
            .map_err(|why| format!("Could not find agent library {name} in absolute path, with error: {why}"));
    }
    if agent.library == "jdwp" {
        return Err("rjava does not support debuggers".into());
    }
    let file = format!("lib{name}.so");
    let library = vm().jdk.library(&file).or_else(|_| open(file.as_bytes()));
    library.map_err(|why| format!("Could not find agent library {name} on the library path, with error: {why}"))
}

/// Returns the status of the library's entry point.
fn run(agent: &Agent, entry_point: &CStr) -> Result<i32, String> {
    let Some(function) = open(agent)?.symbol(entry_point) else {
        let (function, library) = (entry_point.to_string_lossy(), agent.library.display());
        return Err(format!("Could not find {function} function in the agent library: {library}"));
    };
    // SAFETY: both entry points have this signature.
    let function = unsafe { std::mem::transmute::<usize, extern "C" fn(usize, *const c_char, usize) -> i32>(function) };
    // An agent may keep its options.
    let options = agent.options.as_ref().and_then(|options| CString::new(options.as_bytes()).ok());
    Ok(call_agent(|_| function(java_vm(), options.map_or(std::ptr::null(), |options| options.into_raw()), 0)))
}

/// Those of the command line, before any class is loaded.
pub fn load() {
    for agent in &vm().options.agents {
        match run(agent, c"Agent_OnLoad") {
            Ok(0) => {}
            Ok(_) => stage::fail(&format!("agent library failed to init: {}", agent.library.display())),
            Err(why) => stage::fail(&why),
        }
    }
}

/// Once the class library is up. Java agents run their `premain` now.
pub fn start() {
    *PHASE.lock() = Phase::Live;
    announce(Event::VmInit);
}

pub fn stop() {
    announce(Event::VmDeath);
    *PHASE.lock() = Phase::Dead;
}

/// Loads an agent into the running program, and returns the status that it gives.
pub fn attach(agent: &Agent) -> Result<i32, String> {
    if !vm().options.flags.enable_dynamic_agent_loading.is_on() {
        return Err(
            "Dynamic agent loading is not enabled. Use -XX:+EnableDynamicAgentLoading to launch target VM.".into()
        );
    }
    if agent.is_java_agent() {
        let loaded = string::new("java.instrument").and_then(|name| known::LOAD_MODULE.call(args![name]));
        loaded.map_err(|_| exception::take_as_text())?;
    }
    run(agent, c"Agent_OnAttach")
}

#[unsafe(no_mangle)]
extern "C" fn JVM_PrintWarningAtDynamicAgentLoad() -> bool {
    !vm().options.flags.enable_dynamic_agent_loading.is_given()
}
