//! What `java.lang.Class` and reflection ask about a class.

use rjvm_classfile::{ClassFile, InnerClass, access, words};

use crate::model::class::versions::Declaration;
use crate::model::class::{Class, Method, resolution};
use crate::model::exception::{self, Result};
use crate::model::handle::Handle;
use crate::model::live::Live;
use crate::model::{known, memory, string};
use crate::native::boundary::Object;
use crate::native::reflection::{self, ANNOTATIONS, TYPE_ANNOTATIONS};

/// The other side of a nesting must declare it too.
fn check_nesting(outer: Live<Class>, inner: &Class, is_member: bool) -> Result<()> {
    let latest = outer.latest();
    let name = |index| latest.constants().class_name(index);
    let agrees = |entry: &InnerClass| {
        name(entry.inner) == Some(inner.name) && (!is_member || name(entry.outer) == Some(outer.name))
    };
    if !latest.file.is_some_and(|file| file.inner_classes.iter().any(agrees)) {
        throw!("IncompatibleClassChangeError", "{outer} and {inner} disagree on InnerClasses attribute");
    }
    Ok(())
}

/// The classes that these constants resolve to, leaving out those that fail.
fn resolvable(class: Live<Class>, indexes: &[u16]) -> Result<Vec<Live<Class>>> {
    let resolve = |&index: &u16| match resolution::class(class, index) {
        Err(_) if !exception::pending_is("java/lang/VirtualMachineError") => exception::take().and(None),
        outcome => Some(outcome),
    };
    indexes.iter().filter_map(resolve).collect()
}

fn executables(
    class: Live<Class>,
    array_of: &known::KnownClass,
    chosen: impl Fn(&Method) -> bool,
    public_only: bool,
) -> Result<Handle> {
    class.link()?;
    let methods: Vec<_> = class
        .methods
        .into_iter()
        .filter(|method| chosen(method) && (!public_only || method.has(access::PUBLIC)))
        .collect();
    memory::array_of(array_of.load()?, &methods, |&method| reflection::method_object(method))
}

exports!(
    fn JVM_InitClassName(class: Live<Class>) -> Result<Handle> {
        string::name_of(class)
    }

    fn JVM_GetClassInterfaces(class: Live<Class>) -> Result<Handle> {
        memory::class_array(&class.interfaces)
    }

    fn JVM_IsInterface(class: Live<Class>) -> Result<bool> {
        Ok(class.is_interface())
    }

    fn JVM_IsArrayClass(class: Live<Class>) -> Result<bool> {
        Ok(class.is_array())
    }

    fn JVM_IsPrimitiveClass(class: Live<Class>) -> Result<bool> {
        Ok(class.is_primitive())
    }

    fn JVM_IsHiddenClass(class: Live<Class>) -> Result<bool> {
        Ok(class.is_hidden)
    }

    fn JVM_IsRecord(class: Live<Class>) -> Result<bool> {
        Ok(class.is_record())
    }

    fn JVM_GetClassModifiers(class: Live<Class>) -> Result<i32> {
        Ok(class.modifiers().into())
    }

    fn JVM_GetClassAccessFlags(class: Live<Class>) -> Result<i32> {
        Ok(class.access.into())
    }

    fn JVM_GetClassSigners(class: Live<Class>) -> Result<Object> {
        class.mirror().get(&known::CLASS_SIGNERS).map(memory::copy::clone).transpose()
    }

    fn JVM_SetClassSigners(class: Live<Class>, signers: Object) -> Result<()> {
        class.mirror().set(&known::CLASS_SIGNERS, signers.filter(|_| class.file.is_some()));
        Ok(())
    }

    fn JVM_GetProtectionDomain(class: Live<Class>) -> Result<Object> {
        Ok(class.protection_domain())
    }

    fn JVM_GetClassSignature(class: Live<Class>) -> Result<Object> {
        reflection::signature(class, Declaration::Class)
    }

    fn JVM_GetClassAnnotations(class: Live<Class>) -> Result<Object> {
        reflection::attribute(class, Declaration::Class, ANNOTATIONS)
    }

    fn JVM_GetClassTypeAnnotations(class: Live<Class>) -> Result<Object> {
        reflection::attribute(class, Declaration::Class, TYPE_ANNOTATIONS)
    }

    fn JVM_GetFieldTypeAnnotations(object: Handle) -> Result<Object> {
        let field = reflection::field_of(object);
        reflection::attribute(field.class(), reflection::declaration_of(&field), TYPE_ANNOTATIONS)
    }

    fn JVM_GetMethodTypeAnnotations(executable: Handle) -> Result<Object> {
        let (method, _) = reflection::method_of(executable);
        reflection::attribute(method.class(), Declaration::Method(&method), TYPE_ANNOTATIONS)
    }

    fn JVM_GetDeclaredClasses(class: Live<Class>) -> Result<Handle> {
        let latest = class.latest();
        let entries = latest.file.into_iter().flat_map(|file| &file.inner_classes);
        let members: Vec<_> =
            entries.filter(|entry| latest.constants().class_name(entry.outer) == Some(class.name)).collect();
        memory::array_of(known::CLASS.get(), &members, |entry| {
            let inner = resolution::class(latest, entry.inner)?;
            check_nesting(class, &inner, true).map(|()| inner)
        })
    }

    fn JVM_GetDeclaringClass(class: Live<Class>) -> Result<Option<Live<Class>>> {
        let latest = class.latest();
        let Some(entry) = latest.file.and_then(ClassFile::inner_class_entry) else { return Ok(None) };
        let enclosing = latest.file.and_then(|file| file.enclosing_method).map(|(enclosing, _)| enclosing);
        let Some(index) = Some(entry.outer).filter(|&outer| outer != 0).or(enclosing) else { return Ok(None) };
        let outer = resolution::class(latest, index)?;
        check_nesting(outer, &class, entry.outer != 0).map(|()| (entry.outer != 0).then_some(outer))
    }

    fn JVM_GetSimpleBinaryName(class: Live<Class>) -> Result<Object> {
        let simple_name = |file: &'static ClassFile| file.constants.utf8(file.inner_class_entry()?.simple_name);
        class.latest().file.and_then(simple_name).map(string::interned).transpose()
    }

    fn JVM_GetEnclosingMethodInfo(class: Live<Class>) -> Result<Object> {
        let latest = class.latest();
        let Some((enclosing, method)) = latest.file.and_then(|file| file.enclosing_method) else { return Ok(None) };
        let (name, descriptor) = latest.constants().name_and_type(method).unzip();
        let parts = [
            Some(resolution::class(latest, enclosing)?.mirror()),
            string::optional(name)?,
            string::optional(descriptor)?,
        ];
        memory::array_of(known::OBJECT.get(), &parts, |&part| Ok(part)).map(Some)
    }

    fn JVM_GetClassDeclaredFields(class: Live<Class>, public_only: bool) -> Result<Handle> {
        class.link()?;
        let fields: Vec<_> =
            class.fields().into_iter().filter(|field| !public_only || field.access & access::PUBLIC != 0).collect();
        memory::array_of(known::REFLECT_FIELD.load()?, &fields, |&field| reflection::field_object(field))
    }

    fn JVM_GetClassDeclaredMethods(class: Live<Class>, public_only: bool) -> Result<Handle> {
        executables(class, &known::REFLECT_METHOD, |method| !method.name.starts_with('<'), public_only)
    }

    fn JVM_GetClassDeclaredConstructors(class: Live<Class>, public_only: bool) -> Result<Handle> {
        executables(class, &known::REFLECT_CONSTRUCTOR, Method::is_constructor, public_only)
    }

    fn JVM_GetMethodParameters(executable: Handle) -> Result<Object> {
        let (method, _) = reflection::method_of(executable);
        let Some((latest, [_, table @ ..])) = reflection::method_attribute(&method, "MethodParameters") else {
            return Ok(None);
        };
        let rows: Vec<_> = words(table).step_by(2).zip(words(table).skip(1).step_by(2)).zip(0..).collect();
        let constants = latest.constants();
        let parameter = |&((name, flags), index): &((u16, u16), i32)| match constants.utf8(name) {
            None if usize::from(name) >= constants.count() => {
                throw!("IllegalArgumentException", "Constant pool index out of bounds")
            }
            None if name != 0 => throw!("IllegalArgumentException", "Wrong type at constant pool index"),
            name => known::NEW_PARAMETER.construct(args![string::optional(name)?, i32::from(flags), executable, index]),
        };
        memory::array_of(known::REFLECT_PARAMETER.load()?, &rows, parameter).map(Some)
    }

    fn JVM_GetRecordComponents(class: Live<Class>) -> Result<Object> {
        let Some(components) = class.file.and_then(|file| file.record_components.as_ref()) else { return Ok(None) };
        let component_class = known::RECORD_COMPONENT.initialized()?;
        let array = memory::array_of(component_class, components, |component| {
            let [name, descriptor] =
                [component.name, component.descriptor].map(|index| class.constants().utf8(index).unwrap_or_default());
            let (object, declaration) =
                (memory::new_instance(component_class)?, Declaration::RecordComponent(component));
            object.set(&known::COMPONENT_CLASS, class.mirror());
            object.set(&known::COMPONENT_NAME, string::interned(name)?);
            object.set(&known::COMPONENT_TYPE, class.loader.load_type(descriptor)?.mirror());
            object.set(
                &known::COMPONENT_ACCESSOR,
                class.method(name, &format!("(){descriptor}")).map(reflection::method_object).transpose()?,
            );
            object.set(&known::COMPONENT_SIGNATURE, reflection::signature(class, declaration)?);
            object.set(&known::COMPONENT_ANNOTATIONS, reflection::attribute(class, declaration, ANNOTATIONS)?);
            object
                .set(&known::COMPONENT_TYPE_ANNOTATIONS, reflection::attribute(class, declaration, TYPE_ANNOTATIONS)?);
            Ok(object)
        });
        array.map(Some)
    }

    fn JVM_GetNestHost(class: Live<Class>) -> Result<Live<Class>> {
        class.nest_host()
    }

    fn JVM_AreNestMates(first: Live<Class>, second: Live<Class>) -> Result<bool> {
        Ok(first.nest_host()? == second.nest_host()?)
    }

    fn JVM_GetNestMembers(class: Live<Class>) -> Result<Handle> {
        let host = class.nest_host()?;
        let mut members = vec![host];
        for member in resolvable(host, host.file.map_or(&[], |file| &file.nest_members))? {
            members.extend((member.nest_host()? == host).then_some(member));
        }
        memory::class_array(&members)
    }

    fn JVM_GetPermittedSubclasses(class: Live<Class>) -> Result<Object> {
        let Some(permitted) = class.file.and_then(|file| file.permitted_subclasses.as_ref()) else { return Ok(None) };
        let mut classes = resolvable(class, permitted)?;
        classes.retain(|class| !class.is_array());
        memory::class_array(&classes).map(Some)
    }

    fn JVM_InvokeMethod(method: Handle, receiver: Object, arguments: Object) -> Result<Object> {
        reflection::invoke(method, receiver, arguments)
    }

    fn JVM_NewInstanceFromConstructor(constructor: Handle, arguments: Object) -> Result<Object> {
        reflection::invoke(constructor, None, arguments)
    }
);
