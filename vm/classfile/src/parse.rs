//! The class file grammar.

use nom::bytes::complete::tag;
use nom::combinator::consumed;
use nom::multi::{count, length_count, length_data};
use nom::number::complete::{be_i32, be_i64, be_u8, be_u16, be_u32, be_u64};
use nom::sequence::preceded;
use nom::{IResult, Parser};

use crate::*;

/// The class files that a release of Java accepts.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The major version.
    pub newest: u16,
    /// Whether `--enable-preview` was given.
    pub has_preview: bool,
}

impl Dialect {
    pub const JAVA_17: Dialect = Dialect { newest: 61, has_preview: false };
}

/// Each variant is the Java error of the same name, with its message.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("{0}")]
    ClassFormat(String),
    #[error("{0}")]
    UnsupportedClassVersion(String),
    #[error("{0}")]
    NoClassDefFound(String),
}

/// Why bytes don't fit the grammar.
pub(crate) enum Misfit {
    Truncated,
    UnknownTag(u8),
    PoolSize(u16),
    /// An attribute says that it is longer than its contents are, or shorter.
    TooLong(&'static str),
    TooShort(&'static str),
}

impl<I> nom::error::ParseError<I> for Misfit {
    fn from_error_kind(_: I, _: nom::error::ErrorKind) -> Self {
        Misfit::Truncated
    }

    fn append(_: I, _: nom::error::ErrorKind, other: Self) -> Self {
        other
    }
}

type Parsed<'a, T> = IResult<&'a [u8], T, Misfit>;

/// Parses a class file and checks its format (JVMS 4.8). `name` is for messages. A `trusted` class skips
/// the costly checks. What needs other classes, or the name that was asked for, is left to the caller.
pub fn parse<'a>(bytes: &'a [u8], name: &str, trusted: bool) -> Result<ClassFile<'a>, ParseError> {
    parse_dialect(bytes, name, trusted, Dialect::JAVA_17)
}

/// Like [`parse`], which is for Java 17.
pub fn parse_dialect<'a>(
    bytes: &'a [u8],
    name: &str,
    trusted: bool,
    dialect: Dialect,
) -> Result<ClassFile<'a>, ParseError> {
    let malformed = |problem: String| {
        let names_class = problem.contains(" in class file ");
        ParseError::ClassFormat(if names_class { problem } else { format!("{problem} in class file {name}") })
    };
    let module = || ParseError::NoClassDefFound(format!("{name} is not a class because access_flag ACC_MODULE is set"));
    let misfit = |error| match error {
        nom::Err::Failure(Misfit::UnknownTag(tag)) => malformed(format!("Unknown constant tag {tag}")),
        nom::Err::Failure(Misfit::PoolSize(size)) => malformed(format!("Illegal constant pool size {size}")),
        nom::Err::Failure(Misfit::TooLong("BootstrapMethods")) => malformed("Bad length on BootstrapMethods".into()),
        nom::Err::Failure(Misfit::TooShort("BootstrapMethods")) => malformed("Short length on BootstrapMethods".into()),
        nom::Err::Failure(Misfit::TooLong(attribute) | Misfit::TooShort(attribute)) => {
            malformed(format!("Wrong {attribute} attribute length"))
        }
        _ => ParseError::ClassFormat("Truncated class file".into()),
    };
    let (input, (magic, minor, major)) = (be_u32, be_u16, be_u16).parse(bytes).map_err(misfit)?;
    if magic != 0xcafe_babe {
        return Err(malformed(format!("Incompatible magic value {magic}")));
    }
    check_version(name, major, minor, dialect).map_err(ParseError::UnsupportedClassVersion)?;

    let (input, (constants, module_tag)) = constant_pool(input, major).map_err(misfit)?;
    if major >= 53 && words(input).next().is_some_and(|flags| flags & access::MODULE != 0) {
        return Err(module());
    }
    if let Some(tag) = module_tag {
        return Err(misfit(nom::Err::Failure(Misfit::UnknownTag(tag))));
    }
    let (rest, class) = class_file(bytes, input, major, minor, constants).map_err(misfit)?;
    if !rest.is_empty() {
        return Err(ParseError::ClassFormat(format!("Extra bytes at the end of class file {name}")));
    }
    if major >= 53 && class.inner_classes.iter().any(|entry| entry.access & access::MODULE != 0) {
        return Err(module());
    }
    let checked = if trusted { format::check_names_resolve(&class) } else { format::check(&class) };
    checked.map_err(malformed)?;
    Ok(class)
}

fn check_version(name: &str, major: u16, minor: u16, Dialect { newest, has_preview }: Dialect) -> Result<(), String> {
    let version = || format!("class file version {major}.{minor}");
    Err(match (major, minor) {
        (..45, _) => format!("{name} ({}) was compiled with an invalid major version", version()),
        _ if major > newest => format!(
            "{name} has been compiled by a more recent version of the Java Runtime ({}), this version of the Java \
             Runtime only recognizes class file versions up to {newest}.0",
            version()
        ),
        (..56, _) | (_, 0) => return Ok(()),
        (_, u16::MAX) if major == newest && has_preview => return Ok(()),
        (_, u16::MAX) if major == newest => {
            format!("Preview features are not enabled for {name} ({}). Try running with '--enable-preview'", version())
        }
        (_, u16::MAX) => format!(
            "{name} ({}) was compiled with preview features that are unsupported. This version of the Java Runtime \
             only recognizes preview features for class file version {newest}.{minor}",
            version()
        ),
        _ => format!("{name} ({}) was compiled with an invalid non-zero minor version", version()),
    })
}

fn class_file<'a>(
    bytes: &'a [u8],
    input: &'a [u8],
    major_version: u16,
    minor_version: u16,
    constants: ConstantPool<'a>,
) -> Parsed<'a, ClassFile<'a>> {
    let (input, (access, this_class, super_class, interfaces)) = (be_u16, be_u16, be_u16, indexes).parse(input)?;
    let (input, fields) = list(field).parse(input)?;
    let (input, methods) = list(|input| method(input, &constants, major_version)).parse(input)?;
    let (input, attributes) = attributes(input)?;
    // An attribute means nothing in a class file that is older than it.
    let find = |name, since| (name, attributes.find(&constants, name).filter(|_| major_version >= since));
    let bootstrap_method = (be_u16, indexes).map(|(method, arguments)| BootstrapMethod { method, arguments });
    let inner_class = (be_u16, be_u16, be_u16, be_u16).map(|(inner, outer, simple_name, access)| InnerClass {
        inner,
        outer,
        simple_name,
        access: if access & access::INTERFACE != 0 && major_version < 50 { access | access::ABSTRACT } else { access },
    });
    let padding = nom::combinator::cond(major_version < 49, nom::combinator::rest);
    let component = (be_u16, be_u16, self::attributes).map(|(name, descriptor, attributes)| Member {
        access: 0,
        name,
        descriptor,
        code: None,
        attributes,
    });
    let class = ClassFile {
        source_file: optional(find("SourceFile", 45), be_u16)?.unwrap_or(0),
        bootstrap_methods: optional(find("BootstrapMethods", 51), length_count(be_u16, bootstrap_method))?
            .unwrap_or_default(),
        inner_classes: optional(find("InnerClasses", 45), (list(inner_class), padding).map(|both| both.0))?
            .unwrap_or_default(),
        enclosing_method: optional(find("EnclosingMethod", 49), (be_u16, be_u16))?,
        nest_host: optional(find("NestHost", 55), be_u16)?.unwrap_or(0),
        nest_members: optional(find("NestMembers", 55), indexes)?.unwrap_or_default(),
        permitted_subclasses: optional(find("PermittedSubclasses", 61), indexes)?,
        record_components: optional(find("Record", 60), length_count(be_u16, component))?,
        bytes,
        minor_version,
        major_version,
        constants,
        access: access::of_class(access, major_version),
        this_class,
        super_class,
        interfaces,
        fields,
        methods,
        attributes,
    };
    Ok((input, class))
}

fn optional<'a, T>(
    (name, bytes): (&'static str, Option<&'a [u8]>),
    mut parser: impl Parser<&'a [u8], Output = T, Error = Misfit>,
) -> Result<Option<T>, nom::Err<Misfit>> {
    match bytes.map(|bytes| parser.parse(bytes)) {
        None => Ok(None),
        Some(Ok(([], contents))) => Ok(Some(contents)),
        Some(Ok(_)) => Err(nom::Err::Failure(Misfit::TooLong(name))),
        Some(Err(_)) => Err(nom::Err::Failure(Misfit::TooShort(name))),
    }
}

fn indexes(input: &[u8]) -> Parsed<'_, Vec<u16>> {
    length_count(be_u16, be_u16).parse(input)
}

/// Also gives the tag of a constant that only a module descriptor may have.
fn constant_pool(input: &[u8], version: u16) -> Parsed<'_, (ConstantPool<'_>, Option<u8>)> {
    let (bytes, length) = be_u16(input)?;
    let (mut input, mut starts, mut module_tag) = (bytes, Vec::with_capacity(length.into()), None);
    starts.push(None);
    while starts.len() < usize::from(length) {
        if let ([tag @ (19 | 20), _, _, rest @ ..], 53..) = (input, version) {
            starts.push(None);
            (input, module_tag) = (rest, Some(*tag));
            continue;
        }
        let (rest, constant) = constant(input)?;
        starts.push(Some(bytes.len() - input.len()));
        if matches!(constant, Constant::Long(_) | Constant::Double(_)) {
            starts.push(None);
        }
        input = rest;
    }
    if starts.len() != usize::from(length) {
        return Err(nom::Err::Failure(Misfit::PoolSize(length)));
    }
    Ok((input, (ConstantPool::new(&bytes[..bytes.len() - input.len()], starts.iter().copied()), module_tag)))
}

/// A `Utf8` constant.
#[inline]
pub(crate) fn text(input: &[u8]) -> Parsed<'_, &[u8]> {
    preceded(tag(&[1][..]), length_data(be_u16)).parse(input)
}

#[inline]
pub(crate) fn constant(entry: &[u8]) -> Parsed<'_, Constant<'_>> {
    let (input, tag) = be_u8(entry)?;
    let pair = (be_u16, be_u16);
    match tag {
        1 => text.map(Constant::Utf8).parse(entry),
        3 => be_i32.map(Constant::Integer).parse(input),
        4 => be_u32.map(Constant::Float).parse(input),
        5 => be_i64.map(Constant::Long).parse(input),
        6 => be_u64.map(Constant::Double).parse(input),
        7 => be_u16.map(Constant::Class).parse(input),
        8 => be_u16.map(Constant::String).parse(input),
        9 => pair.map(|(class, name_and_type)| Constant::Field { class, name_and_type }).parse(input),
        10 => pair.map(|(class, name_and_type)| Constant::Method { class, name_and_type }).parse(input),
        11 => pair.map(|(class, name_and_type)| Constant::InterfaceMethod { class, name_and_type }).parse(input),
        12 => pair.map(|(name, descriptor)| Constant::NameAndType { name, descriptor }).parse(input),
        15 => (be_u8, be_u16).map(|(kind, member)| Constant::MethodHandle { kind, member }).parse(input),
        16 => be_u16.map(Constant::MethodType).parse(input),
        17 => pair.map(|(bootstrap, name_and_type)| Constant::Dynamic { bootstrap, name_and_type }).parse(input),
        18 => pair.map(|(bootstrap, name_and_type)| Constant::InvokeDynamic { bootstrap, name_and_type }).parse(input),
        _ => Err(nom::Err::Failure(Misfit::UnknownTag(tag))),
    }
}

/// A list that is kept, and so has no room to spare.
fn list<'a, T>(
    item: impl Parser<&'a [u8], Output = T, Error = Misfit>,
) -> impl Parser<&'a [u8], Output = Vec<T>, Error = Misfit> {
    length_count(be_u16, item).map(|items| items.into_boxed_slice().into_vec())
}

pub(crate) fn attribute(input: &[u8]) -> Parsed<'_, (u16, &[u8])> {
    (be_u16, length_data(be_u32)).parse(input)
}

fn attributes(input: &[u8]) -> Parsed<'_, Attributes<'_>> {
    let (input, length) = be_u16(input)?;
    consumed(count(attribute.map(drop), length.into())).map(|(bytes, _)| Attributes(bytes)).parse(input)
}

fn field(input: &[u8]) -> Parsed<'_, Member<'_>> {
    let (input, (access, name, descriptor, attributes)) = (be_u16, be_u16, be_u16, attributes).parse(input)?;
    Ok((input, Member { access: access & access::OF_FIELDS, name, descriptor, code: None, attributes }))
}

fn method<'a>(input: &'a [u8], constants: &ConstantPool, version: u16) -> Parsed<'a, Member<'a>> {
    let (input, (access, name, descriptor, attributes)) = (be_u16, be_u16, be_u16, attributes).parse(input)?;
    let code = optional(("Code", attributes.find(constants, "Code")), code)?;
    let access = match constants.utf8(name) {
        // An initializer's other flags are ignored, and so was the lack of this one.
        Some("<clinit>") if version < 51 => access::STATIC,
        Some("<clinit>") => access & (access::STATIC | access::STRICT),
        _ => access & access::OF_METHODS,
    };
    Ok((input, Member { access, name, descriptor, code, attributes }))
}

fn code(input: &[u8]) -> Parsed<'_, Code<'_>> {
    let handler = (be_u16, be_u16, be_u16, be_u16).map(|(start, end, handler, catch_type)| Handler {
        start,
        end,
        handler,
        catch_type,
    });
    (be_u16, be_u16, length_data(be_u32), list(handler), attributes)
        .map(|(max_stack, max_locals, bytes, handlers, attributes)| Code {
            max_stack,
            max_locals,
            bytes,
            handlers,
            attributes,
        })
        .parse(input)
}
