//! The classes, fields and methods of the class library that the VM relies on. Each is looked up on
//! first use. Where releases differ in a name or a descriptor, `|` separates the forms, and the first that
//! exists is taken.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rjvm_classfile::descriptor::Kind;

use crate::model::class::{Class, Field, Loader, Method};
use crate::model::exception::Result;
use crate::model::handle::{FieldType, Handle};
use crate::model::live::Live;
use crate::model::value::Value;

pub struct KnownClass(pub &'static str, OnceLock<&'static Class>);

impl KnownClass {
    fn remember(&self, class: Live<Class>) -> Live<Class> {
        self.1.get_or_init(|| class.permanent().expect("the boot loader's classes are permanent"));
        class
    }

    pub fn load(&self) -> Result<Live<Class>> {
        match self.1.get() {
            Some(&class) => Ok(class.into()),
            None => Loader::boot().load(self.0).map(|class| self.remember(class)),
        }
    }

    /// For a class that booting has loaded.
    #[inline]
    pub fn get(&self) -> Live<Class> {
        match self.1.get() {
            Some(&class) => class.into(),
            None => self.remember(Loader::boot().loaded(self.0).unwrap_or_else(|| panic!("{} is not loaded", self.0))),
        }
    }

    pub fn initialized(&self) -> Result<Live<Class>> {
        let class = self.load()?;
        class.initialize().map(|()| class)
    }

    pub fn is(&self, class: &Class) -> bool {
        class.loader.is_boot() && class.name == self.0
    }
}

pub struct KnownField<T>(&'static str, &'static str, AtomicUsize, PhantomData<fn() -> T>);

impl<T: FieldType> KnownField<T> {
    pub fn is(&self, field: &Field) -> bool {
        field.name == self.1 && field.class().name == self.0 && field.class().loader.is_boot()
    }

    /// `class` gives the field's class or a subclass, so nothing has to be loaded.
    #[inline]
    pub fn offset_in(&self, class: impl FnOnce() -> Live<Class>) -> usize {
        if self.2.load(Relaxed) == 0 {
            let class = class();
            let holders = class
                .superclasses()
                .filter(|class| class.loader.is_boot() && self.0.split('|').any(|name| name == class.name));
            let is_meant = |field: &&Field| field.kind == T::KIND && self.1.split('|').any(|name| name == field.name);
            let field = holders.flat_map(|holder| holder.all_fields.iter()).find(is_meant);
            self.2.store(field.unwrap_or_else(|| panic!("no field {}.{}", self.0, self.1)).offset, Relaxed);
        }
        self.2.load(Relaxed)
    }
}

pub struct KnownMethod(&'static str, &'static str, &'static str, OnceLock<&'static Method>);

impl KnownMethod {
    pub fn class_name(&self) -> &'static str {
        self.0
    }

    pub fn is(&self, method: &Method) -> bool {
        method.name == self.1 && method.class().name == self.0 && method.class().loader.is_boot()
    }

    fn get(&self) -> Result<Live<Method>> {
        if let Some(&method) = self.3.get() {
            return Ok(method.into());
        }
        let class = Loader::boot().load(self.0)?;
        let Some(method) = self.2.split('|').find_map(|descriptor| class.method(self.1, descriptor)) else {
            throw!("NoSuchMethodError", "{class}.{}{}", self.1, self.2)
        };
        let class = class.permanent().expect("the boot loader's classes are permanent");
        self.3.get_or_init(|| &class.methods[method.index()]);
        Ok(method)
    }

    /// Calls the method, virtually if it has a receiver.
    pub fn call(&self, arguments: &[Value]) -> Result<Value> {
        let method = self.get()?;
        method.class().initialize()?;
        method.call_virtual(arguments)
    }

    /// Makes an object with this constructor.
    pub fn construct(&self, arguments: &[Value]) -> Result<Handle> {
        self.get()?.construct(arguments)
    }
}

macro_rules! known {
    ($($class_name:literal $(as $class:ident)? {
        $(field $field:ident: $type:ty = $field_name:literal;)*
        $(method $method:ident = $method_name:literal $descriptor:literal;)*
    })*) => {$(
        $(pub static $class: KnownClass = KnownClass($class_name, OnceLock::new());)?
        $(pub static $field: KnownField<$type> = KnownField($class_name, $field_name, AtomicUsize::new(0), PhantomData);)*
        $(pub static $method: KnownMethod = KnownMethod($class_name, $method_name, $descriptor, OnceLock::new());)*
    )*};
}

type Object = Option<Handle>;

known! {
    "java/lang/Object" as OBJECT {}
    "java/lang/Cloneable" as CLONEABLE {}
    "java/io/Serializable" as SERIALIZABLE {}
    "java/lang/String" as STRING {
        field STRING_VALUE: Object = "value";
        field STRING_CODER: i8 = "coder";
    }
    "java/lang/Class" as CLASS {
        field CLASS_SHAPE: i32 = "<shape>";
        field CLASS_STATIC_REFERENCES: i32 = "<static references>";
        field CLASS_PROTECTION_DOMAIN: Object = "<protection domain>|protectionDomain";
        field CLASS_SIGNERS: Object = "<signers>|signers";
        field CLASS_MODIFIERS: u16 = "modifiers";
        field CLASS_IS_PRIMITIVE: bool = "primitive";
        field CLASS_LOADER: Object = "classLoader";
        field CLASS_MODULE: Object = "module";
        field CLASS_COMPONENT: Object = "componentType";
        field CLASS_DATA: Object = "classData";
        field CLASS_NAME: Object = "name";
        field CLASS_REDEFINITIONS: i32 = "classRedefinedCount";
    }
    "java/lang/ClassLoader" {
        field LOADER_RECORD: i64 = "<record>";
        field LOADER_MODULES: Object = "<modules>";
        field LOADER_PARENT: Object = "parent";
        field LOADER_NAME: Object = "name";
        field LOADER_NAME_AND_ID: Object = "nameAndId";
        field LOADER_UNNAMED_MODULE: Object = "unnamedModule";
        field LOADER_LOCK_MAP: Object = "parallelLockMap";
        method LOAD_CLASS = "loadClass" "(Ljava/lang/String;)Ljava/lang/Class;";
        method ADD_CLASS = "addClass" "(Ljava/lang/Class;)V";
        method FIND_NATIVE = "findNative"
            "(Ljava/lang/ClassLoader;Ljava/lang/Class;Ljava/lang/String;Ljava/lang/String;)J|(Ljava/lang/ClassLoader;Ljava/lang/String;)J";
        method SYSTEM_CLASS_LOADER = "getSystemClassLoader" "()Ljava/lang/ClassLoader;";
    }
    "jdk/internal/loader/NativeLibraries" {
        method LIBRARY_CALLER = "getFromClass" "()Ljava/lang/Class;";
    }
    "java/lang/Module" as MODULE {
        field MODULE_RECORD: i64 = "<record>";
        field MODULE_NAME: Object = "name";
        field MODULE_LOADER: Object = "loader";
    }
    "jdk/internal/module/Modules" {
        method LOAD_MODULE = "loadModule" "(Ljava/lang/String;)Ljava/lang/Module;";
        method TRANSFORMED_BY_AGENT = "transformedByAgent" "(Ljava/lang/Module;)V";
    }
    "java/lang/System" as SYSTEM {
        method INIT_PHASE_1 = "initPhase1" "()V";
        method INIT_PHASE_2 = "initPhase2" "(ZZ)I";
        method INIT_PHASE_3 = "initPhase3" "()V";
    }
    "java/lang/Shutdown" {
        method SHUTDOWN = "shutdown" "()V";
    }
    "java/lang/VersionProps" {
        method PRINT_VERSION = "print" "(Z)V";
    }
    "sun/launcher/LauncherHelper" as LAUNCHER_HELPER {
        method LOAD_MAIN = "checkAndLoadMain" "(ZILjava/lang/String;)Ljava/lang/Class;";
        method SHOW_SETTINGS = "showSettings" "(ZLjava/lang/String;JJJ)V";
        method LIST_MODULES = "listModules" "()V";
        method DESCRIBE_MODULE = "describeModule" "(Ljava/lang/String;)Z|(Ljava/lang/String;)V";
    }
    "java/lang/Thread" as THREAD {
        field THREAD_RECORD: i64 = "eetop";
        field THREAD_NAME: Object = "name";
        field THREAD_ID: i64 = "tid";
        field THREAD_INTERRUPTED: bool = "interrupted";
        field THREAD_STILLBORN: bool = "stillborn";
        field THREAD_HOLDER: Object = "holder";
        field THREAD_CONTINUATION: Object = "cont";
        field THREAD_PARK_BLOCKER: Object = "parkBlocker";
        field THREAD_ACCESS_CONTEXT: Object = "inheritedAccessControlContext";
        method THREAD_INIT_NAMED = "<init>" "(Ljava/lang/ThreadGroup;Ljava/lang/String;)V";
        method THREAD_INIT_UNNAMED = "<init>" "(Ljava/lang/ThreadGroup;Ljava/lang/Runnable;)V";
        method THREAD_STATE = "threadState" "()Ljava/lang/Thread$State;";
        method THREAD_RUN = "run" "()V";
        method THREAD_EXIT = "exit" "()V";
        method DISPATCH_UNCAUGHT = "dispatchUncaughtException" "(Ljava/lang/Throwable;)V";
    }
    "java/lang/Thread|java/lang/Thread$FieldHolder" {
        field THREAD_PRIORITY: i32 = "priority";
        field THREAD_DAEMON: bool = "daemon";
        field THREAD_STATUS: i32 = "threadStatus";
        field THREAD_STACK_SIZE: i64 = "stackSize";
    }
    "java/lang/BaseVirtualThread" as VIRTUAL_THREAD {}
    "java/lang/Enum" {
        field ENUM_ORDINAL: i32 = "ordinal";
    }
    "jdk/internal/vm/ThreadDumper" {
        method DUMP_THREADS = "dumpThreads" "(Ljava/lang/String;Z)[B";
        method DUMP_THREADS_AS_JSON = "dumpThreadsToJson" "(Ljava/lang/String;Z)[B";
    }
    "jdk/internal/vm/ThreadSnapshot" as THREAD_SNAPSHOT {
        field SNAPSHOT_NAME: Object = "name";
        field SNAPSHOT_STATUS: i32 = "threadStatus";
        field SNAPSHOT_CARRIER: Object = "carrierThread";
        field SNAPSHOT_STACK: Object = "stackTrace";
        field SNAPSHOT_LOCKS: Object = "locks";
        field SNAPSHOT_BLOCKER_KIND: i32 = "blockerTypeOrdinal";
        field SNAPSHOT_BLOCKER: Object = "blockerObject";
    }
    "jdk/internal/vm/ThreadSnapshot$ThreadLock" as SNAPSHOT_LOCK {
        field LOCK_DEPTH: i32 = "depth";
        field LOCK_OBJECT: Object = "obj";
    }
    "java/lang/VirtualThread" as MOUNTABLE_THREAD {
        field VIRTUAL_CONTINUATION: Object = "cont";
        field VIRTUAL_STATE: i32 = "state";
        field VIRTUAL_NOTIFIED: bool = "notified";
        field VIRTUAL_TIMEOUT: i64 = "timeout";
        field VIRTUAL_IS_LISTED: bool = "onWaitingList";
        field VIRTUAL_NEXT: Object = "next";
    }
    "jdk/internal/vm/Continuation" as CONTINUATION {
        field CONTINUATION_CHUNK: Object = "tail";
        method CONTINUATION_ENTER = "enter" "(Ljdk/internal/vm/Continuation;Z)V";
        method CONTINUATION_YIELD = "doYield" "()I";
    }
    "jdk/internal/vm/StackChunk" as STACK_CHUNK {
        field CHUNK_BOTTOM: i32 = "bottom";
        field CHUNK_PENDING: i64 = "<pending>";
        field CHUNK_FRAMES: Object = "<frames>";
        field CHUNK_REFERENCES: Object = "<locals>";
        field CHUNK_MONITOR: Object = "<monitor>";
    }
    "jdk/internal/foreign/abi/fallback/LibFallback" {
        method FOREIGN_UPCALL = "doUpcall" "(JJLjava/lang/invoke/MethodHandle;)V";
    }
    "jdk/internal/foreign/MemorySessionImpl" {
        field SESSION_STATE: i32 = "state";
    }
    "java/lang/ThreadGroup" as THREAD_GROUP_CLASS {
        field GROUP_PARENT: Object = "parent";
        method NEW_SYSTEM_GROUP = "<init>" "()V";
        method NEW_GROUP = "<init>"
            "(Ljava/lang/ThreadGroup;Ljava/lang/String;IZ)V|(Ljava/lang/Void;Ljava/lang/ThreadGroup;Ljava/lang/String;)V";
        method ADD_THREAD = "add" "(Ljava/lang/Thread;)V";
    }
    "java/util/concurrent/locks/AbstractOwnableSynchronizer" as OWNABLE_SYNCHRONIZER {
        field SYNCHRONIZER_OWNER: Object = "exclusiveOwnerThread";
    }
    "java/lang/Throwable" {
        field THROWABLE_BACKTRACE: Object = "backtrace";
        field THROWABLE_DEPTH: i32 = "depth";
        field THROWABLE_MESSAGE: Object = "detailMessage";
        field THROWABLE_CAUSE: Object = "cause";
        method PRINT_STACK_TRACE = "printStackTrace" "()V";
    }
    "java/lang/OutOfMemoryError" as OUT_OF_MEMORY_ERROR {}
    "java/lang/StackOverflowError" as STACK_OVERFLOW_ERROR {}
    "java/lang/ExceptionInInitializerError" as INITIALIZER_ERROR {}
    "java/lang/StackTraceElement" as STACK_TRACE_ELEMENT {
        field ELEMENT_CLASS: Object = "declaringClassObject";
        field ELEMENT_LOADER_NAME: Object = "classLoaderName";
        field ELEMENT_MODULE_NAME: Object = "moduleName";
        field ELEMENT_MODULE_VERSION: Object = "moduleVersion";
        field ELEMENT_CLASS_NAME: Object = "declaringClass";
        field ELEMENT_METHOD_NAME: Object = "methodName";
        field ELEMENT_FILE_NAME: Object = "fileName";
        field ELEMENT_LINE: i32 = "lineNumber";
        method FORMAT_ELEMENTS = "of" "([Ljava/lang/StackTraceElement;)[Ljava/lang/StackTraceElement;";
    }
    "java/lang/StackFrameInfo" {
        field FRAME_BCI: i32 = "bci";
        field FRAME_NAME: Object = "name";
        field FRAME_TYPE: Object = "type";
    }
    "java/lang/ClassFrameInfo|java/lang/StackFrameInfo" {
        field FRAME_MEMBER: Object = "memberName|classOrMemberName";
        field FRAME_FLAGS: i32 = "flags";
    }
    "java/lang/invoke/ResolvedMethodName" as RESOLVED_METHOD {
        field RESOLVED_TARGET: i32 = "<target>";
        field RESOLVED_CLASS: Object = "vmholder";
    }
    "java/lang/StackStreamFactory$AbstractStackWalker" as STACK_WALKER_BASE {
        method DO_STACK_WALK = "doStackWalk" "(JIIII)Ljava/lang/Object;";
    }
    "java/lang/AssertionStatusDirectives" as ASSERTION_DIRECTIVES {
        field DIRECTIVES_CLASSES: Object = "classes";
        field DIRECTIVES_CLASS_ENABLED: Object = "classEnabled";
        field DIRECTIVES_PACKAGES: Object = "packages";
        field DIRECTIVES_PACKAGE_ENABLED: Object = "packageEnabled";
        field DIRECTIVES_DEFAULT: bool = "deflt";
    }
    "java/lang/StackWalker" as STACK_WALKER {}
    "java/security/AccessController" as ACCESS_CONTROLLER {}
    "java/security/ProtectionDomain" as PROTECTION_DOMAIN {}
    "java/security/AccessControlContext" as ACCESS_CONTEXT {
        field CONTEXT_DOMAINS: Object = "context";
        field CONTEXT_PRIVILEGED_CONTEXT: Object = "privilegedContext";
        field CONTEXT_IS_PRIVILEGED: bool = "isPrivileged";
        field CONTEXT_IS_AUTHORIZED: bool = "isAuthorized";
    }
    "java/lang/ref/Reference" {
        field REFERENT: Object = "referent";
    }
    "java/lang/ref/SoftReference" as SOFT_REFERENCE {
        field SOFT_CLOCK: i64 = "clock";
    }
    "java/lang/ref/Finalizer" as FINALIZER {
        method REGISTER_FINALIZER = "register" "(Ljava/lang/Object;)V";
    }
    "java/lang/reflect/Field" as REFLECT_FIELD {
        field FIELD_CLASS: Object = "clazz";
        field FIELD_SLOT: i32 = "slot";
        method NEW_FIELD = "<init>" "(Ljava/lang/Class;Ljava/lang/String;Ljava/lang/Class;IZILjava/lang/String;[B)V";
    }
    "java/lang/reflect/Method" as REFLECT_METHOD {
        field METHOD_CLASS: Object = "clazz";
        field METHOD_SLOT: i32 = "slot";
        field METHOD_PARAMETERS: Object = "parameterTypes";
        method NEW_METHOD = "<init>"
            "(Ljava/lang/Class;Ljava/lang/String;[Ljava/lang/Class;Ljava/lang/Class;[Ljava/lang/Class;IILjava/lang/String;[B[B[B)V";
    }
    "java/lang/reflect/Constructor" as REFLECT_CONSTRUCTOR {
        field CONSTRUCTOR_CLASS: Object = "clazz";
        field CONSTRUCTOR_SLOT: i32 = "slot";
        field CONSTRUCTOR_PARAMETERS: Object = "parameterTypes";
        method NEW_CONSTRUCTOR = "<init>" "(Ljava/lang/Class;[Ljava/lang/Class;[Ljava/lang/Class;IILjava/lang/String;[B[B)V";
    }
    "java/lang/reflect/Parameter" as REFLECT_PARAMETER {
        method NEW_PARAMETER = "<init>" "(Ljava/lang/String;ILjava/lang/reflect/Executable;I)V";
    }
    "java/lang/reflect/RecordComponent" as RECORD_COMPONENT {
        field COMPONENT_CLASS: Object = "clazz";
        field COMPONENT_NAME: Object = "name";
        field COMPONENT_TYPE: Object = "type";
        field COMPONENT_ACCESSOR: Object = "accessor";
        field COMPONENT_SIGNATURE: Object = "signature";
        field COMPONENT_ANNOTATIONS: Object = "annotations";
        field COMPONENT_TYPE_ANNOTATIONS: Object = "typeAnnotations";
    }
    "jdk/internal/reflect/ConstantPool" as CONSTANT_POOL {
        field POOL_CLASS: Object = "constantPoolOop";
    }
    "java/lang/invoke/MemberName" as MEMBER_NAME {
        field MEMBER_TARGET: i32 = "<target>";
        field MEMBER_OFFSET: i32 = "<offset>";
        field MEMBER_CLASS: Object = "clazz";
        field MEMBER_NAME_TEXT: Object = "name";
        field MEMBER_TYPE: Object = "type";
        field MEMBER_FLAGS: i32 = "flags";
    }
    "java/lang/invoke/MethodType" as METHOD_TYPE {
        field TYPE_RESULT: Object = "rtype";
        field TYPE_PARAMETERS: Object = "ptypes";
    }
    "java/lang/invoke/MethodHandle" as METHOD_HANDLE {
        field HANDLE_FORM: Object = "form";
    }
    "java/lang/invoke/LambdaForm" as LAMBDA_FORM {
        field FORM_ENTRY: Object = "vmentry";
    }
    "java/lang/invoke/VarHandle" as VAR_HANDLE {}
    "java/lang/invoke/CallSite" {
        field CALL_SITE_TARGET: Object = "target";
        field CALL_SITE_CHANGES: i32 = "<changes>";
    }
    "java/lang/invoke/MethodHandleNatives" as HANDLE_NATIVES {
        method FIND_METHOD_TYPE = "findMethodHandleType" "(Ljava/lang/Class;[Ljava/lang/Class;)Ljava/lang/invoke/MethodType;";
        method LINK_HANDLE_CONSTANT = "linkMethodHandleConstant"
            "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;)Ljava/lang/invoke/MethodHandle;";
        method LINK_METHOD = "linkMethod"
            "(Ljava/lang/Class;ILjava/lang/Class;Ljava/lang/String;Ljava/lang/Object;[Ljava/lang/Object;)Ljava/lang/invoke/MemberName;";
        method LINK_CALL_SITE = "linkCallSite"
            "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;[Ljava/lang/Object;)Ljava/lang/invoke/MemberName;|\
             (Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;[Ljava/lang/Object;)Ljava/lang/invoke/MemberName;";
        method LINK_DYNAMIC_CONSTANT = "linkDynamicConstant"
            "(Ljava/lang/Object;ILjava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;|\
             (Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;Ljava/lang/Object;)Ljava/lang/Object;";
    }
    "jdk/internal/misc/UnsafeConstants" as UNSAFE_CONSTANTS {}
    "jdk/internal/vm/VMSupport" {
        method SERIALIZE_PROPERTIES = "serializePropertiesToByteArray" "()[B";
        method SERIALIZE_AGENT_PROPERTIES = "serializeAgentPropertiesToByteArray" "()[B";
    }
    "java/util/Properties" {
        method SET_PROPERTY = "setProperty" "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/Object;";
    }
    "jdk/internal/agent/Agent" {
        method START_AGENTS = "startAgent" "()V";
        method START_LOCAL_AGENT = "startLocalManagementAgent" "()V";
        method START_REMOTE_AGENT = "startRemoteManagementAgent" "(Ljava/lang/String;)V";
        method STOP_REMOTE_AGENT = "stopRemoteManagementAgent" "()V";
        method AGENT_STATUS = "getManagementAgentStatus" "()Ljava/lang/String;";
    }
    "java/lang/ref/FinalizerHistogram" {
        method FINALIZER_HISTOGRAM = "getFinalizerHistogram" "()[Ljava/lang/ref/FinalizerHistogram$Entry;";
    }
    "java/lang/ref/FinalizerHistogram$Entry" {
        field HISTOGRAM_CLASS: Object = "className";
        field HISTOGRAM_COUNT: i32 = "instanceCount";
    }
    "java/lang/Runtime" {
        method GET_RUNTIME = "getRuntime" "()Ljava/lang/Runtime;";
        method RUN_FINALIZATION = "runFinalization" "()V";
    }
    "jdk/internal/misc/Signal" {
        method DISPATCH_SIGNAL = "dispatch" "(I)V";
    }
    "java/nio/Buffer" {
        field BUFFER_ADDRESS: i64 = "address";
        field BUFFER_CAPACITY: i32 = "capacity";
    }
    "sun/nio/ch/DirectBuffer" as DIRECT_BUFFER {}
    "java/nio/DirectByteBuffer" {
        method NEW_DIRECT_BUFFER = "<init>" "(JJ)V|(JI)V";
    }
    "java/lang/management/MemoryUsage" as MEMORY_USAGE {
        method NEW_MEMORY_USAGE = "<init>" "(JJJJ)V";
    }
    "java/lang/management/MemoryPoolMXBean" as MEMORY_POOL_BEAN {}
    "java/lang/management/MemoryManagerMXBean" as MEMORY_MANAGER_BEAN {}
    "java/lang/management/ThreadInfo" as THREAD_INFO {
        method NEW_THREAD_INFO = "<init>"
            "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ[Ljava/lang/StackTraceElement;[Ljava/lang/Object;[I[Ljava/lang/Object;)V";
    }
    "sun/management/ManagementFactoryHelper" {
        method NEW_MEMORY_MANAGER = "createMemoryManager" "(Ljava/lang/String;)Ljava/lang/management/MemoryManagerMXBean;";
        method NEW_PLAIN_COLLECTOR = "createGarbageCollector"
            "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/management/GarbageCollectorMXBean;";
        method NEW_MEMORY_POOL = "createMemoryPool" "(Ljava/lang/String;ZJJ)Ljava/lang/management/MemoryPoolMXBean;";
    }
    "sun/management/Sensor" {
        method TRIGGER_SENSOR = "trigger" "(ILjava/lang/management/MemoryUsage;)V";
        method CLEAR_SENSOR = "clear" "(I)V";
    }
    "sun/security/provider/MD5" {
        field MD5_STATE: Object = "state";
    }
    "sun/security/provider/SHA" {
        field SHA1_STATE: Object = "state";
    }
    "sun/security/provider/SHA2" {
        field SHA256_STATE: Object = "state";
    }
    "sun/security/provider/SHA5" {
        field SHA512_STATE: Object = "state";
    }
    "com/sun/crypto/provider/AESCrypt" as AES {
        field AES_ROUND_KEYS: Object = "K";
    }
    "com/sun/crypto/provider/FeedbackCipher" {
        field MODE_CIPHER: Object = "embeddedCipher";
    }
    "com/sun/crypto/provider/CipherBlockChaining" {
        field MODE_PREVIOUS: Object = "r";
    }
    "com/sun/crypto/provider/CounterMode" {
        field MODE_COUNTER: Object = "counter";
        field MODE_KEY_STREAM: Object = "encryptedCounter";
        field MODE_USED: i32 = "used";
    }
    "java/lang/Integer" {
        method BOX_INT = "valueOf" "(I)Ljava/lang/Integer;";
    }
    "com/sun/management/GcInfo" {
        method NEW_GC_INFO = "<init>"
            "(Lcom/sun/management/internal/GcInfoBuilder;JJJ[Ljava/lang/management/MemoryUsage;[Ljava/lang/management/MemoryUsage;[Ljava/lang/Object;)V";
    }
    "com/sun/management/internal/GarbageCollectorExtImpl" {
        method GC_INFO_BUILDER = "getGcInfoBuilder" "()Lcom/sun/management/internal/GcInfoBuilder;";
        method ANNOUNCE_COLLECTION = "createGCNotification"
            "(JLjava/lang/String;Ljava/lang/String;Ljava/lang/String;Lcom/sun/management/GcInfo;)V";
        method NEW_COLLECTOR = "createGarbageCollector"
            "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/management/GarbageCollectorMXBean;";
    }
}

/// The class that boxes a primitive.
pub fn box_class(kind: Kind) -> &'static str {
    match kind {
        Kind::Boolean => "java/lang/Boolean",
        Kind::Char => "java/lang/Character",
        Kind::Float => "java/lang/Float",
        Kind::Double => "java/lang/Double",
        Kind::Byte => "java/lang/Byte",
        Kind::Short => "java/lang/Short",
        Kind::Int => "java/lang/Integer",
        _ => "java/lang/Long",
    }
}

/// Nothing changes the final fields of these packages' classes.
pub const TRUSTED_PACKAGES: [&str; 4] = ["java/lang", "java/lang/invoke", "sun/invoke/util", "jdk/internal/foreign"];

/// Reflection's generated accessors descend from this, and are exempt from access checks.
pub const MAGIC_ACCESSOR: &str = "jdk/internal/reflect/MagicAccessorImpl";
pub const METHOD_ACCESSOR: &str = "jdk/internal/reflect/MethodAccessorImpl";
pub const CONSTRUCTOR_ACCESSOR: &str = "jdk/internal/reflect/ConstructorAccessorImpl";
/// Their loader, which stands for its parent.
pub const ACCESSOR_LOADER: &str = "jdk/internal/reflect/DelegatingClassLoader";
pub const PLATFORM_LOADER: &str = "jdk/internal/loader/ClassLoaders$PlatformClassLoader";
pub const APPLICATION_LOADER: &str = "jdk/internal/loader/ClassLoaders$AppClassLoader";
