//! The names in a symbol: namespaces, templates, and what is local to a function.

use std::mem;

use super::types::Type;
use super::{Argument, Parser, Role};

#[derive(Clone, Copy, Default)]
pub(super) struct Name<'a> {
    pub(super) text: &'a str,
    /// A function of this name has its result type before its parameters.
    has_result: bool,
    /// The qualifiers of a member function, such as ` const`.
    qualifiers: &'a str,
}

impl<'a> Parser<'a> {
    /// `<encoding>`: the name of a variable or function, and any parameters.
    fn encoding(&mut self) -> Option<(&'a str, &'a str)> {
        let outer_arguments = mem::take(&mut self.arguments);
        let name = self.name(Role::Entity)?;
        let (_, parameters) = self.signature(&name)?;
        self.arguments = outer_arguments;
        Some((name.text, parameters))
    }

    /// The result type and the parameters that follow a function's name. A variable has neither.
    pub(super) fn signature(&mut self, name: &Name<'a>) -> Option<(&'a str, &'a str)> {
        if self.is_at_end_of_list() {
            return Some(("", ""));
        }
        let result = if name.has_result {
            self.type_text()?
        } else {
            ""
        };
        let parameters = self.parameters()?;
        Some((result, self.concat(&[parameters, name.qualifiers])?))
    }

    /// `<name>`.
    pub(super) fn name(&mut self, role: Role) -> Option<Name<'a>> {
        if self.eat("N") {
            return self.nested_name(role);
        }
        if self.eat("Z") {
            return self.local_name(role);
        }
        let mut name = Name::default();
        if self.eat("St") {
            name.text = "std";
        }
        let component = self.component()?;
        self.add_component(&mut name, component)?;
        if self.peek() == Some(b'I') {
            self.remember(Type::named(name.text));
            self.add_arguments(&mut name, role)?;
        }
        Some(name)
    }

    /// `<nested-name>`, after its `N`.
    fn nested_name(&mut self, role: Role) -> Option<Name<'a>> {
        let mut name = Name {
            qualifiers: self.qualifiers()?,
            ..Name::default()
        };
        while !self.eat("E") {
            // This marks a lambda's place in the initialiser of a member.
            if self.eat("M") {
                continue;
            }
            let code = self.peek()?;
            if code == b'I' {
                self.add_arguments(&mut name, role)?;
            } else {
                let component = match code {
                    b'S' => self.substitution()?,
                    b'T' => self.template_parameter()?,
                    _ => Type::named(self.component()?),
                };
                let component = self.text(component)?;
                self.add_component(&mut name, component)?;
            }
            // The whole name is remembered by the caller, and only if it names a type.
            if code != b'S' && self.peek() != Some(b'E') {
                self.remember(Type::named(name.text));
            }
        }
        Some(name)
    }

    /// `<local-name>`, after its `Z`: something that is declared inside a function.
    fn local_name(&mut self, role: Role) -> Option<Name<'a>> {
        let (function, parameters) = self.nested(Self::encoding)?;
        self.expect("E")?;
        let mut name = self.nested(match role {
            Role::Entity => |parser| parser.name(Role::Entity),
            Role::Type => |parser| parser.name(Role::Type),
        })?;
        name.text = self.concat(&[function, parameters, "::", name.text])?;
        // A discriminator tells apart things of one name in one function.
        if self.eat("__") {
            self.take_until(b'_')?;
        } else if self.eat("_") {
            self.take(1)?;
        }
        Some(name)
    }

    fn add_component(&mut self, name: &mut Name<'a>, component: &str) -> Option<()> {
        let is_first_or_empty = name.text.is_empty() || component.is_empty();
        let separator = if is_first_or_empty { "" } else { "::" };
        name.text = self.concat(&[name.text, separator, component])?;
        name.has_result = false;
        Some(())
    }

    fn add_arguments(&mut self, name: &mut Name<'a>, role: Role) -> Option<()> {
        name.text = self.instance_of(name.text, role)?;
        name.has_result = true;
        Some(())
    }

    /// `<unqualified-name>`. It is empty for the namespace that nvcc puts static things in.
    fn component(&mut self) -> Option<&'a str> {
        // `L` marks internal linkage.
        self.eat("L");
        let mut text = if self.eat("Ul") {
            let parameters = self.parameters()?;
            self.expect("E")?;
            self.unnamed("lambda", parameters)?
        } else if self.eat("Ut") {
            self.unnamed("unnamed type", "")?
        } else if self.eat("cl") {
            "operator()"
        } else {
            match self.identifier()? {
                name if name.starts_with("_GLOBAL__N") => "(anonymous namespace)",
                name if name.starts_with("_INTERNAL_") => "",
                name => name,
            }
        };
        while self.eat("B") {
            let tag = self.identifier()?;
            text = self.concat(&[text, "[abi:", tag, "]"])?;
        }
        Some(text)
    }

    /// The number that ends an `<unnamed-type-name>`, as part of a text such as `{lambda(int)#2}`.
    fn unnamed(&mut self, kind: &str, parameters: &str) -> Option<&'a str> {
        let number = self.position(10)?.checked_add(1)?.to_string();
        self.concat(&["{", kind, parameters, "#", &number, "}"])
    }

    /// `<source-name>`: a length, and that many bytes.
    fn identifier(&mut self) -> Option<&'a str> {
        let len = self.number()?;
        self.take(len)
    }

    /// `<substitution>`: a reference to an earlier part, or an abbreviation.
    pub(super) fn substitution(&mut self) -> Option<Type<'a>> {
        self.expect("S")?;
        let abbreviated = match self.peek()? {
            b't' => "std",
            b'a' => "std::allocator",
            b'b' => "std::basic_string",
            b's' => "std::string",
            _ => {
                let position = self.position(36)?;
                let earlier = *self.substitutions.get(position)?;
                // A reference to `T_` stands for whatever `T_` means here.
                let current = (earlier.parameter).and_then(|position| self.argument(position));
                return Some(current.unwrap_or(earlier));
            }
        };
        self.take(1).and(Some(Type::named(abbreviated)))
    }

    /// `<template-param>`: a reference to one of the function's template arguments.
    pub(super) fn template_parameter(&mut self) -> Option<Type<'a>> {
        self.expect("T")?;
        let position = self.position(10)?;
        self.argument(position)
    }

    fn argument(&mut self, position: usize) -> Option<Type<'a>> {
        let mut argument = match *self.arguments.get(position)? {
            Argument::One(argument) => argument,
            Argument::Pack(start, len) => {
                self.pack.len = Some(len);
                let elements = self.pack_elements.get(start..start + len)?;
                elements.get(self.pack.element).copied().unwrap_or_default()
            }
        };
        argument.parameter = Some(position);
        Some(argument)
    }

    /// `<template-args>`, as text after the name of their `template`.
    pub(super) fn instance_of(&mut self, template: &str, role: Role) -> Option<&'a str> {
        self.expect("I")?;
        let (mut texts, mut arguments) = (Vec::new(), Vec::new());
        while !self.eat("E") {
            arguments.push(if self.eat("J") {
                let mut elements = Vec::new();
                while !self.eat("E") {
                    elements.push(self.template_argument(&mut texts)?);
                }
                let start = self.pack_elements.len();
                self.pack_elements.extend_from_slice(&elements);
                Argument::Pack(start, elements.len())
            } else {
                Argument::One(self.template_argument(&mut texts)?)
            });
        }
        if role == Role::Entity {
            self.arguments = arguments;
        }
        let list = self.list(&texts)?;
        let end = if list.ends_with('>') { " >" } else { ">" };
        self.concat(&[template, "<", list, end])
    }

    /// `<template-arg>`, unless it is a pack. Its text is added to `texts`.
    fn template_argument(&mut self, texts: &mut Vec<&'a str>) -> Option<Type<'a>> {
        let is_expression = self.eat("X");
        let argument = match is_expression || self.peek()? == b'L' {
            true => Type::named(self.nested(Self::value)?),
            false => self.parse_type()?,
        };
        if is_expression {
            self.expect("E")?;
        }
        texts.push(self.text(argument)?);
        Some(argument)
    }

    /// The kinds of `<expression>` that need no computing: a literal, a template's parameter, and the
    /// address of a function or variable.
    pub(super) fn value(&mut self) -> Option<&'a str> {
        if self.eat("ad") {
            let entity = self.nested(Self::value)?;
            return self.concat(&["&", entity]);
        }
        if self.peek()? == b'T' {
            let parameter = self.template_parameter()?;
            return self.text(parameter);
        }
        self.expect("L")?;
        if self.eat("_Z") {
            // The source names a function without its parameters.
            let (entity, _) = self.encoding()?;
            return self.expect("E").and(Some(entity));
        }
        let kind = self.type_text()?;
        let sign = if self.eat("n") { "-" } else { "" };
        match (kind, self.take_until(b'E')?) {
            ("bool", "0") => Some("false"),
            ("bool", "1") => Some("true"),
            (_, "") => Some("nullptr"),
            ("int", digits) => self.concat(&[sign, digits]),
            (_, digits) => self.concat(&["(", kind, ")", sign, digits]),
        }
    }
}
