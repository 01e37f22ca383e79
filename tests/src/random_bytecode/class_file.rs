//! Writing a class file: just what the generator needs.

use std::collections::HashMap;

use rjvm_classfile::op;

/// The last version that needs no stack maps, and that may have subroutines.
const VERSION: u16 = 49;
const MAX_STACK: u16 = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(pub usize);

pub enum Item {
    Bytes(Vec<u8>),
    Label(Label),
    Branch(u8, Label),
    /// The default, and the cases from `first` on.
    Switch {
        is_table: bool,
        first: i32,
        default: Label,
        cases: Vec<Label>,
    },
}

pub struct Handler {
    pub start: Label,
    pub end: Label,
    pub handler: Label,
    /// A constant, or 0 for any.
    pub class: u16,
}

#[derive(Default)]
pub struct ClassFile {
    constants: Vec<Vec<u8>>,
    fields: Vec<Vec<u8>>,
    methods: Vec<Vec<u8>>,
}

fn words(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

/// Labels that `places` lacks count as 0, so a first run finds the places for a second.
fn assemble(items: &[Item], places: &mut HashMap<Label, usize>) -> Vec<u8> {
    let mut code = Vec::new();
    for item in items {
        let start = code.len() as i32;
        let distance = |label: &Label| places.get(label).map_or(0, |&place| place as i32 - start);
        match item {
            Item::Bytes(bytes) => code.extend(bytes),
            Item::Label(label) => _ = places.insert(*label, code.len()),
            Item::Branch(opcode, label) => {
                let width = if *opcode == op::GOTO_W { 4 } else { 2 };
                code.push(*opcode);
                code.extend(&distance(label).to_be_bytes()[4 - width..]);
            }
            Item::Switch { is_table, first, default, cases } => {
                code.push(if *is_table { op::TABLESWITCH } else { op::LOOKUPSWITCH });
                code.resize(code.len().next_multiple_of(4), 0);
                let mut table = vec![distance(default)];
                if *is_table {
                    table.extend([*first, first + cases.len() as i32 - 1]);
                    table.extend(cases.iter().map(distance));
                } else {
                    table.push(cases.len() as i32);
                    table.extend(cases.iter().zip(*first..).flat_map(|(label, key)| [key, distance(label)]));
                }
                code.extend(table.into_iter().flat_map(i32::to_be_bytes));
            }
        }
    }
    code
}

impl ClassFile {
    fn constant(&mut self, tag: u8, bytes: &[u8]) -> u16 {
        let entry = [&[tag], bytes].concat();
        let index = self.constants.iter().position(|known| *known == entry).unwrap_or_else(|| {
            self.constants.push(entry);
            self.constants.len() - 1
        });
        index as u16 + 1
    }

    fn text(&mut self, text: &str) -> u16 {
        self.constant(1, &[&words(&[text.len() as u16]), text.as_bytes()].concat())
    }

    pub fn integer(&mut self, value: i32) -> u16 {
        self.constant(3, &value.to_be_bytes())
    }

    pub fn class(&mut self, name: &str) -> u16 {
        let name = self.text(name);
        self.constant(7, &words(&[name]))
    }

    /// A field or a method, as its descriptor says.
    pub fn member(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        let signature = words(&[self.text(name), self.text(descriptor)]);
        let reference = words(&[self.class(class), self.constant(12, &signature)]);
        self.constant(if descriptor.starts_with('(') { 10 } else { 9 }, &reference)
    }

    pub fn add_field(&mut self, access: u16, name: &str, descriptor: &str) {
        let field = words(&[access, self.text(name), self.text(descriptor), 0]);
        self.fields.push(field);
    }

    pub fn add_method(
        &mut self,
        access: u16,
        name: &str,
        descriptor: &str,
        locals: u16,
        items: &[Item],
        handlers: &[Handler],
    ) {
        let mut places = HashMap::new();
        assemble(items, &mut places);
        let code = assemble(items, &mut places);
        let mut attribute = words(&[MAX_STACK, locals, 0, code.len() as u16]);
        attribute.extend(code);
        attribute.extend(words(&[handlers.len() as u16]));
        for Handler { start, end, handler, class } in handlers {
            attribute.extend(words(&[places[start] as u16, places[end] as u16, places[handler] as u16, *class]));
        }
        attribute.extend(words(&[0]));
        let header = [access, self.text(name), self.text(descriptor), 1, self.text("Code"), 0, attribute.len() as u16];
        self.methods.push([words(&header), attribute].concat());
    }

    pub fn finish(mut self, name: &str) -> Vec<u8> {
        let (this, superclass) = (self.class(name), self.class("java/lang/Object"));
        let mut bytes = words(&[0xcafe, 0xbabe, 0, VERSION, self.constants.len() as u16 + 1]);
        bytes.extend(self.constants.concat());
        bytes.extend(words(&[rjvm_classfile::access::PUBLIC, this, superclass, 0]));
        for members in [self.fields, self.methods] {
            bytes.extend(words(&[members.len() as u16]));
            bytes.extend(members.concat());
        }
        bytes.extend(words(&[0]));
        bytes
    }
}
