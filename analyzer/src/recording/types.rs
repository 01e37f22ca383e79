//! A chunk's metadata: the layout of each type of event and of constant.
//!
//! It is a table of strings and then a tree of elements, as in XML: `class` elements with `field` elements in them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::input::{Input, Text};

/// The JDK's elements nest 5 deep and its values 3. The limit keeps a type that contains itself off the stack.
const DEEPEST: u32 = 12;

/// Indexes [`Types::all`].
pub type TypeId = usize;

pub struct Types {
    pub all: Vec<Type>,
    /// By the number that events and constants name their type with.
    numbered: FxHashMap<u64, TypeId>,
}

pub struct Type {
    pub name: String,
    pub form: Form,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Number,
    /// So many bytes.
    Fixed(u8),
    Text,
    Fields,
}

pub struct Field {
    pub name: String,
    pub of_type: TypeId,
    /// The value is the key of a constant.
    pub is_constant: bool,
    pub is_array: bool,
}

struct Element<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, &'a str)>,
    children: Vec<Element<'a>>,
}

impl<'a> Element<'a> {
    fn read(input: &mut Input, strings: &'a [Cow<str>], depth: u32) -> Option<Self> {
        let string = |input: &mut Input| strings.get(input.number()? as usize).map(|string| &**string);
        let name = string(input).filter(|_| depth < DEEPEST)?;
        let attributes = (0..input.count()?).map(|_| string(input).zip(string(input))).collect::<Option<_>>()?;
        let children = (0..input.count()?).map(|_| Self::read(input, strings, depth + 1)).collect::<Option<_>>()?;
        Some(Self { name, attributes, children })
    }

    fn attribute(&self, name: &str) -> Option<&'a str> {
        /// Many elements can share one string, and each would get a copy.
        const LONGEST: usize = 1024;
        self.attributes
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| &value[..value.floor_char_boundary(LONGEST)])
    }

    fn children(&self, name: &'static str) -> impl Iterator<Item = &Element<'a>> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

impl Types {
    /// `input` is a metadata event, after its size and its type.
    pub fn read(mut input: Input) -> Option<Self> {
        let (_start, _duration, _version) = (input.number()?, input.number()?, input.number()?);
        let string = |text| if let Text::Given(string) = text { string } else { Cow::from("") };
        let strings: Vec<_> = (0..input.count()?).map(|_| input.text().map(string)).collect::<Option<_>>()?;
        let root = Element::read(&mut input, &strings, 0)?;
        let classes: Vec<_> = root.children("metadata").flat_map(|metadata| metadata.children("class")).collect();

        let mut numbered = FxHashMap::default();
        for (id, class) in classes.iter().enumerate() {
            numbered.insert(class.attribute("id")?.parse().ok()?, id);
        }
        let field = |field: &Element| {
            Some(Field {
                name: field.attribute("name")?.into(),
                of_type: *numbered.get(&field.attribute("class")?.parse().ok()?)?,
                is_constant: field.attribute("constantPool") == Some("true"),
                is_array: field.attribute("dimension") == Some("1"),
            })
        };
        let of_class = |class: &&Element| {
            let name = class.attribute("name")?;
            let form = match name {
                "long" | "int" | "short" | "char" => Form::Number,
                "boolean" | "byte" => Form::Fixed(1),
                "float" => Form::Fixed(4),
                "double" => Form::Fixed(8),
                "java.lang.String" => Form::Text,
                _ => Form::Fields,
            };
            Some(Type { name: name.into(), form, fields: class.children("field").map(field).collect::<Option<_>>()? })
        };
        let all = classes.iter().map(of_class).collect::<Option<_>>()?;
        Some(Self { all, numbered })
    }

    #[inline]
    pub fn numbered(&self, number: u64) -> Option<TypeId> {
        self.numbered.get(&number).copied()
    }

    pub fn skip(&self, of_type: TypeId, input: &mut Input) -> Option<()> {
        self.skip_value(of_type, input, 0)
    }

    pub fn skip_field(&self, field: &Field, input: &mut Input) -> Option<()> {
        self.skip_values(field, input, 0)
    }

    fn skip_value(&self, of_type: TypeId, input: &mut Input, depth: u32) -> Option<()> {
        let Type { form, fields, .. } = &self.all[of_type];
        match form {
            Form::Number => input.number().map(drop),
            Form::Fixed(size) => input.take(usize::from(*size)).map(drop),
            Form::Text => input.skip_text(),
            // A value that took no bytes could be repeated without end.
            Form::Fields if fields.is_empty() || depth == DEEPEST => None,
            Form::Fields => fields.iter().try_for_each(|field| self.skip_values(field, input, depth + 1)),
        }
    }

    #[inline]
    fn skip_values(&self, field: &Field, input: &mut Input, depth: u32) -> Option<()> {
        for _ in 0..if field.is_array { input.count()? } else { 1 } {
            if field.is_constant || self.all[field.of_type].form == Form::Number {
                input.number()?;
            } else {
                self.skip_value(field.of_type, input, depth)?;
            }
        }
        Some(())
    }
}
