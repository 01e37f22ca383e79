//! The commands that load agents, and those of the JDK's own JMX agent.

use super::syntax::Type::Text;
use super::syntax::{Arguments, Outcome, Parameter, option};
use super::{in_java, text_of};
use crate::base::options::Agent;
use crate::model::exception::Result;
use crate::model::known::{self, KnownMethod};
use crate::model::string;
use crate::model::value::Value;
use crate::native::jvmti::agents;

macro_rules! settings {
    ($($name:literal)*) => { [$(option($name, Text, concat!("Sets com.sun.management.", $name))),*] };
}

pub const SETTINGS: [Parameter; 21] = settings!(
    "config.file" "jmxremote.host" "jmxremote.port" "jmxremote.rmi.port" "jmxremote.ssl" "jmxremote.registry.ssl"
    "jmxremote.authenticate" "jmxremote.password.file" "jmxremote.access.file" "jmxremote.login.config"
    "jmxremote.ssl.enabled.cipher.suites" "jmxremote.ssl.enabled.protocols" "jmxremote.ssl.need.client.auth"
    "jmxremote.ssl.config.file" "jmxremote.autodiscovery" "jdp.port" "jdp.address" "jdp.source_addr" "jdp.ttl"
    "jdp.pause" "jdp.name"
);

fn call_agent(method: &KnownMethod, arguments: &[Value]) -> Result<Value> {
    known::LOAD_MODULE.call(args![string::new("jdk.management.agent")?])?;
    method.call(arguments)
}

/// At start-up, as the `com.sun.management` properties ask.
pub fn start_management_agent() -> Result<()> {
    call_agent(&known::START_AGENTS, args![]).map(drop)
}

pub fn start(arguments: &Arguments) -> Outcome {
    let settings: Vec<_> =
        arguments.0.iter().map(|(name, value)| format!("com.sun.management.{name}={value}")).collect();
    in_java(|| call_agent(&known::START_REMOTE_AGENT, args![string::new(&settings.join(","))?]).map(|_| String::new()))
}

pub fn start_local(_: &Arguments) -> Outcome {
    in_java(|| call_agent(&known::START_LOCAL_AGENT, args![]).map(|_| String::new()))
}

pub fn stop(_: &Arguments) -> Outcome {
    in_java(|| call_agent(&known::STOP_REMOTE_AGENT, args![]).map(|_| String::new()))
}

pub fn status(_: &Arguments) -> Outcome {
    in_java(|| Ok(string::to_rust(call_agent(&known::AGENT_STATUS, args![])?.non_null()?) + "\n"))
}

/// Among them is the address of the local JMX agent.
pub fn agent_properties() -> Outcome {
    in_java(|| text_of(known::SERIALIZE_AGENT_PROPERTIES.call(args![])?))
}

pub fn load_agent(agent: &Agent) -> Outcome {
    agents::attach(agent).map(|status| format!("return code: {status}\n"))
}

pub fn load(arguments: &Arguments) -> Outcome {
    let (path, options) = (arguments.text("library path").unwrap_or_default(), arguments.text("agent option"));
    if !path.ends_with(".jar") {
        return load_agent(&Agent { library: path.into(), is_path: true, options: options.map(Into::into) });
    }
    load_agent(&Agent::java(options.map_or(path.into(), |options| format!("{path}={options}")).as_ref()))
}
