//! The class file grammar.

use nom::combinator::consumed;
use nom::multi::{count, length_count, length_data};
use nom::number::complete::{be_i32, be_i64, be_u8, be_u16, be_u32, be_u64};
use nom::{IResult, Parser};

use crate::*;

/// The newest class file version of the class libraries that the VM runs.
const NEWEST_VERSION: u16 = 61;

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

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

/// Parses a class file. `name` is for messages. A `trusted` class skips the costly format checks.
pub fn parse<'a>(bytes: &'a [u8], name: &str, _trusted: bool) -> Result<ClassFile<'a>, ParseError> {
    let (_, class) = class_file(bytes).map_err(|_| ParseError::ClassFormat("Truncated class file".into()))?;
    if class.major_version > NEWEST_VERSION {
        return Err(ParseError::UnsupportedClassVersion(format!("{name} has version {}", class.major_version)));
    }
    Ok(class)
}

fn class_file(input: &[u8]) -> Parsed<'_, ClassFile<'_>> {
    let (input, (_magic, minor_version, major_version, constants)) =
        (be_u32, be_u16, be_u16, constant_pool).parse(input)?;
    let (input, (access, this_class, super_class, interfaces)) = (be_u16, be_u16, be_u16, indexes).parse(input)?;
    let (input, fields) = length_count(be_u16, |input| member(input, &constants)).parse(input)?;
    let (input, methods) = length_count(be_u16, |input| member(input, &constants)).parse(input)?;
    let (input, attributes) = attributes(input)?;
    let find = |name| attributes.find(&constants, name);
    let bootstrap_method = (be_u16, indexes).map(|(method, arguments)| BootstrapMethod { method, arguments });
    let inner_class = (be_u16, be_u16, be_u16, be_u16).map(|(inner, outer, simple_name, access)| InnerClass {
        inner,
        outer,
        simple_name,
        access,
    });
    let component = (be_u16, be_u16, self::attributes).map(|(name, descriptor, attributes)| Member {
        access: 0,
        name,
        descriptor,
        code: None,
        attributes,
    });
    let class = ClassFile {
        source_file: optional(find("SourceFile"), be_u16)?.unwrap_or(0),
        bootstrap_methods: optional(find("BootstrapMethods"), length_count(be_u16, bootstrap_method))?
            .unwrap_or_default(),
        inner_classes: optional(find("InnerClasses"), length_count(be_u16, inner_class))?.unwrap_or_default(),
        enclosing_method: optional(find("EnclosingMethod"), (be_u16, be_u16))?,
        nest_host: optional(find("NestHost"), be_u16)?.unwrap_or(0),
        nest_members: optional(find("NestMembers"), indexes)?.unwrap_or_default(),
        permitted_subclasses: optional(find("PermittedSubclasses"), indexes)?,
        record_components: optional(find("Record"), length_count(be_u16, component))?,
        minor_version,
        major_version,
        constants,
        access,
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
    bytes: Option<&'a [u8]>,
    mut parser: impl Parser<&'a [u8], Output = T, Error = ()>,
) -> Result<Option<T>, nom::Err<()>> {
    bytes.map(|bytes| Ok(parser.parse(bytes)?.1)).transpose()
}

fn indexes(input: &[u8]) -> Parsed<'_, Vec<u16>> {
    length_count(be_u16, be_u16).parse(input)
}

fn constant_pool(input: &[u8]) -> Parsed<'_, ConstantPool<'_>> {
    let (mut input, length) = be_u16(input)?;
    let mut constants = Vec::with_capacity(length.into());
    constants.push(Constant::Unusable);
    while constants.len() < usize::from(length) {
        let (rest, constant) = constant(input)?;
        let is_wide = matches!(constant, Constant::Long(_) | Constant::Double(_));
        constants.push(constant);
        if is_wide {
            constants.push(Constant::Unusable);
        }
        input = rest;
    }
    Ok((input, ConstantPool(constants)))
}

fn constant(input: &[u8]) -> Parsed<'_, Constant<'_>> {
    let (input, tag) = be_u8(input)?;
    let pair = (be_u16, be_u16);
    match tag {
        1 => length_data(be_u16).map(utf8).parse(input),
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
        _ => Err(nom::Err::Failure(())),
    }
}

fn utf8(bytes: &[u8]) -> Constant<'_> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Constant::Utf8(text),
        Err(_) => Constant::ModifiedUtf8(Box::new((bytes, mutf8::name_from_units(&mutf8::decode(bytes))))),
    }
}

pub(crate) fn attribute(input: &[u8]) -> Parsed<'_, (u16, &[u8])> {
    (be_u16, length_data(be_u32)).parse(input)
}

fn attributes(input: &[u8]) -> Parsed<'_, Attributes<'_>> {
    let (input, length) = be_u16(input)?;
    consumed(count(attribute.map(drop), length.into())).map(|(bytes, _)| Attributes(bytes)).parse(input)
}

fn member<'a>(input: &'a [u8], constants: &ConstantPool) -> Parsed<'a, Member<'a>> {
    let (input, (access, name, descriptor, attributes)) = (be_u16, be_u16, be_u16, attributes).parse(input)?;
    let code = optional(attributes.find(constants, "Code"), code)?;
    Ok((input, Member { access, name, descriptor, code, attributes }))
}

fn code(input: &[u8]) -> Parsed<'_, Code<'_>> {
    let handler = (be_u16, be_u16, be_u16, be_u16).map(|(start, end, handler, catch_type)| Handler {
        start,
        end,
        handler,
        catch_type,
    });
    (be_u16, be_u16, length_data(be_u32), length_count(be_u16, handler), attributes)
        .map(|(max_stack, max_locals, bytes, handlers, attributes)| Code {
            max_stack,
            max_locals,
            bytes,
            handlers,
            attributes,
        })
        .parse(input)
}
