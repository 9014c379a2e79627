//! The names in a symbol: namespaces, templates, and what is local to a function.

use super::types::{Type, joined};
use super::{Argument, Parser, Role};

#[derive(Default)]
pub(super) struct Name {
    pub(super) text: String,
    /// A function of this name has its result type before its parameters.
    has_result: bool,
    /// The qualifiers of a member function, such as ` const`.
    qualifiers: String,
}

impl Name {
    fn push(&mut self, component: &str) {
        if !self.text.is_empty() && !component.is_empty() {
            self.text += "::";
        }
        self.text += component;
        self.has_result = false;
    }
}

impl Parser<'_> {
    /// `<encoding>`: the name of a variable or function, and any parameters.
    fn encoding(&mut self) -> Option<(String, String)> {
        let outer_arguments = self.arguments.split_off(0);
        let name = self.name(Role::Entity)?;
        let (_, parameters) = self.signature(&name)?;
        self.arguments = outer_arguments;
        Some((name.text, parameters))
    }

    /// The result type and the parameters that follow a function's name. A variable has neither.
    pub(super) fn signature(&mut self, name: &Name) -> Option<(String, String)> {
        if self.is_at_end_of_list() {
            return Some(Default::default());
        }
        let result = match name.has_result {
            true => self.parse_type()?.text(),
            false => String::new(),
        };
        Some((result, self.parameters()? + &name.qualifiers))
    }

    /// `<name>`.
    pub(super) fn name(&mut self, role: Role) -> Option<Name> {
        if self.eat("N") {
            return self.nested_name(role);
        }
        if self.eat("Z") {
            return self.local_name(role);
        }
        let mut name = Name::default();
        if self.eat("St") {
            name.push("std");
        }
        name.push(&self.component()?);
        if self.peek() == Some(b'I') {
            self.remember(&Type::named(&name.text))?;
            self.add_arguments(&mut name, role)?;
        }
        Some(name)
    }

    /// `<nested-name>`, after its `N`.
    fn nested_name(&mut self, role: Role) -> Option<Name> {
        let mut name = Name {
            qualifiers: self.qualifiers(),
            ..Name::default()
        };
        while !self.eat("E") {
            match self.peek()? {
                b'S' => {
                    name.push(&self.substitution()?.text());
                    continue;
                }
                // This marks a lambda's place in the initialiser of a member.
                b'M' => {
                    self.take(1)?;
                    continue;
                }
                b'T' => name.push(&self.template_parameter()?.text()),
                b'I' => self.add_arguments(&mut name, role)?,
                _ => name.push(&self.component()?),
            }
            // The whole name is remembered by the caller, and only if it names a type.
            if self.peek() != Some(b'E') {
                self.remember(&Type::named(&name.text))?;
            }
        }
        Some(name)
    }

    /// `<local-name>`, after its `Z`: something that is declared inside a function.
    fn local_name(&mut self, role: Role) -> Option<Name> {
        let (function, parameters) = self.nested(Self::encoding)?;
        self.expect("E")?;
        let mut name = self.nested(match role {
            Role::Entity => |parser| parser.name(Role::Entity),
            Role::Type => |parser| parser.name(Role::Type),
        })?;
        name.text = format!("{function}{parameters}::{}", name.text);
        // A discriminator tells apart things of one name in one function.
        if self.eat("__") {
            self.take_until(b'_')?;
        } else if self.eat("_") {
            self.take(1)?;
        }
        Some(name)
    }

    fn add_arguments(&mut self, name: &mut Name, role: Role) -> Option<()> {
        let (text, arguments) = self.template_arguments()?;
        name.text += &text;
        name.has_result = true;
        if role == Role::Entity {
            self.arguments = arguments;
        }
        Some(())
    }

    /// `<unqualified-name>`. It is empty for the namespace that nvcc puts static things in.
    fn component(&mut self) -> Option<String> {
        // `L` marks internal linkage.
        self.eat("L");
        let mut text = if self.eat("Ul") {
            let parameters = self.parameters()?;
            self.expect("E")?;
            format!(
                "{{lambda{parameters}#{}}}",
                self.position(10)?.checked_add(1)?
            )
        } else if self.eat("Ut") {
            format!("{{unnamed type#{}}}", self.position(10)?.checked_add(1)?)
        } else if self.eat("cl") {
            "operator()".to_owned()
        } else {
            match self.identifier()? {
                name if name.starts_with("_GLOBAL__N") => "(anonymous namespace)",
                name if name.starts_with("_INTERNAL_") => "",
                name => name,
            }
            .to_owned()
        };
        while self.eat("B") {
            text += &format!("[abi:{}]", self.identifier()?);
        }
        Some(text)
    }

    /// `<source-name>`: a length, and that many bytes.
    pub(super) fn identifier(&mut self) -> Option<&str> {
        let len = self.number()?;
        self.take(len)
    }

    /// `<substitution>`: a reference to an earlier part, or an abbreviation.
    pub(super) fn substitution(&mut self) -> Option<Type> {
        self.expect("S")?;
        for (code, name) in [
            ("t", "std"),
            ("a", "std::allocator"),
            ("b", "std::basic_string"),
            ("s", "std::string"),
        ] {
            if self.eat(code) {
                return Some(Type::named(name));
            }
        }
        let position = self.position(36)?;
        let earlier = Self::copy(&mut self.room, self.substitutions.get(position)?)?;
        // A reference to `T_` stands for whatever `T_` means here.
        let current = earlier
            .parameter
            .and_then(|position| self.argument(position));
        Some(current.unwrap_or(earlier))
    }

    /// `<template-param>`: a reference to one of the function's template arguments.
    pub(super) fn template_parameter(&mut self) -> Option<Type> {
        self.expect("T")?;
        let position = self.position(10)?;
        self.argument(position)
    }

    fn argument(&mut self, position: usize) -> Option<Type> {
        let nothing = Type::default();
        let argument = match self.arguments.get(position)? {
            Argument::One(argument) => argument,
            Argument::Pack(elements) => {
                self.pack.len = Some(elements.len());
                elements.get(self.pack.element).unwrap_or(&nothing)
            }
        };
        let mut argument = Self::copy(&mut self.room, argument)?;
        argument.parameter = Some(position);
        Some(argument)
    }

    /// `<template-args>`, both as text and one by one.
    pub(super) fn template_arguments(&mut self) -> Option<(String, Vec<Argument>)> {
        self.expect("I")?;
        let (mut texts, mut arguments) = (Vec::new(), Vec::new());
        while !self.eat("E") {
            let argument = if self.eat("J") {
                let mut elements = Vec::new();
                while !self.eat("E") {
                    elements.push(self.template_argument()?);
                }
                texts.extend(elements.iter().map(Type::text));
                Argument::Pack(elements)
            } else {
                let argument = self.template_argument()?;
                texts.push(argument.text());
                Argument::One(argument)
            };
            arguments.push(argument);
        }
        let list = joined(&texts);
        let gap = if list.ends_with('>') { " " } else { "" };
        Some((format!("<{list}{gap}>"), arguments))
    }

    /// `<template-arg>`, unless it is a pack.
    fn template_argument(&mut self) -> Option<Type> {
        if self.eat("X") {
            let value = self.nested(Self::value)?;
            return self.expect("E").and(Some(Type::named(&value)));
        }
        match self.peek()? {
            b'L' => Some(Type::named(&self.nested(Self::value)?)),
            _ => self.parse_type(),
        }
    }

    /// The kinds of `<expression>` that need no computing: a literal, a template's parameter, and the
    /// address of a function or variable.
    pub(super) fn value(&mut self) -> Option<String> {
        if self.eat("ad") {
            return Some(format!("&{}", self.nested(Self::value)?));
        }
        if self.peek()? == b'T' {
            return Some(self.template_parameter()?.text());
        }
        self.expect("L")?;
        if self.eat("_Z") {
            // The source names a function without its parameters.
            let (entity, _) = self.encoding()?;
            return self.expect("E").and(Some(entity));
        }
        let kind = self.parse_type()?.text();
        let sign = if self.eat("n") { "-" } else { "" };
        Some(match (kind.as_str(), self.take_until(b'E')?) {
            ("bool", "0") => "false".to_owned(),
            ("bool", "1") => "true".to_owned(),
            (_, "") => "nullptr".to_owned(),
            ("int", digits) => format!("{sign}{digits}"),
            (_, digits) => format!("({kind}){sign}{digits}"),
        })
    }
}
