//! The types in a symbol.

use std::mem;

use super::{PackState, Parser, Role};

/// The codes of the built-in types.
#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 27] = [
    ("v", "void"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"),
    ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"),
    ("o", "unsigned __int128"), ("f", "float"), ("d", "double"), ("e", "long double"),
    ("g", "__float128"), ("w", "wchar_t"), ("z", "..."), ("Dh", "half"), ("DF16_", "_Float16"),
    ("Ds", "char16_t"), ("Di", "char32_t"), ("Du", "char8_t"), ("Dn", "std::nullptr_t"),
];

/// A type's text, split where a declared name would stand: `float (*` and `)(int)`.
#[derive(Clone, Copy, Default)]
pub(super) struct Type<'a> {
    before: &'a str,
    after: &'a str,
    /// The position of the template parameter that this type was given as, if it was.
    pub(super) parameter: Option<usize>,
}

impl<'a> Type<'a> {
    pub(super) fn named(name: &'a str) -> Self {
        Self::new(name, "")
    }

    fn new(before: &'a str, after: &'a str) -> Self {
        Self {
            before,
            after,
            parameter: None,
        }
    }
}

impl<'a> Parser<'a> {
    /// A type's text in one piece.
    #[inline(never)]
    pub(super) fn text(&mut self, of: Type<'a>) -> Option<&'a str> {
        match of.after {
            "" => Some(of.before),
            after => self.concat(&[of.before, after]),
        }
    }

    /// `<type>`.
    #[inline(never)]
    pub(super) fn parse_type(&mut self) -> Option<Type<'a>> {
        self.room = self.room.checked_sub(1)?;
        match BUILT_IN.iter().find(|(code, _)| self.eat(code)) {
            Some((_, name)) => Some(Type::named(name)),
            None => self.nested(Self::compound_type),
        }
    }

    /// `<type>`, as text in one piece.
    #[inline(never)]
    pub(super) fn type_text(&mut self) -> Option<&'a str> {
        let found = self.parse_type()?;
        self.text(found)
    }

    /// Any type that is not built in. Later parts can refer to each.
    fn compound_type(&mut self) -> Option<Type<'a>> {
        let qualifiers = self.qualifiers()?;
        let found = if !qualifiers.is_empty() {
            let inner = self.parse_type()?;
            // `const T` is `T` if that is `const` already.
            let before = inner.before.strip_suffix(qualifiers);
            let before = self.concat(&[before.unwrap_or(inner.before), qualifiers])?;
            Type::new(before, inner.after)
        } else if self.eat("P") {
            self.pointer("*")?
        } else if self.eat("R") {
            self.pointer("&")?
        } else if self.eat("O") {
            self.pointer("&&")?
        } else if self.eat("M") {
            let class = self.type_text()?;
            let sign = self.concat(&[" ", class, "::*"])?;
            self.pointer(sign)?
        } else if self.eat("F") {
            let function = Type::new(self.type_text()?, self.parameters()?);
            self.expect("E").and(Some(function))?
        } else if self.eat("A") {
            self.array()?
        } else if self.eat("Dp") {
            self.expansion()?
        } else if self.peek()? == b'T' {
            let parameter = self.template_parameter()?;
            if self.peek() == Some(b'I') {
                self.remember(parameter);
                Type::named(self.instance_of(parameter.before, Role::Type)?)
            } else {
                parameter
            }
        } else if self.peek()? == b'S' && !self.rest.starts_with("St") {
            let earlier = self.substitution()?;
            if self.peek() != Some(b'I') {
                return Some(earlier);
            }
            Type::named(self.instance_of(earlier.before, Role::Type)?)
        } else {
            Type::named(self.name(Role::Type)?.text)
        };
        self.remember(found);
        Some(found)
    }

    /// A pointer or reference to the next type. One to an array or function needs parentheses.
    fn pointer(&mut self, sign: &str) -> Option<Type<'a>> {
        let Type { before, after, .. } = self.parse_type()?;
        Some(match after.is_empty() || after.starts_with(')') {
            true => Type::new(self.concat(&[before, sign])?, after),
            false => Type::new(
                self.concat(&[before, " (", sign])?,
                self.concat(&[")", after])?,
            ),
        })
    }

    /// `<CV-qualifiers>`, each with a blank before it.
    #[inline(never)]
    pub(super) fn qualifiers(&mut self) -> Option<&'a str> {
        let mut text = "";
        for (code, word) in [("r", " restrict"), ("V", " volatile"), ("K", " const")] {
            if self.eat(code) {
                text = self.concat(&[word, text])?;
            }
        }
        Some(text)
    }

    /// `<array-type>`, after its `A`.
    fn array(&mut self) -> Option<Type<'a>> {
        let len = match self.peek()? {
            b'0'..=b'9' | b'_' => self.take_until(b'_')?,
            _ => self.value().filter(|_| self.eat("_"))?,
        };
        let element = self.parse_type()?;
        let after = self.concat(&[" [", len, "]", element.after])?;
        Some(Type::new(element.before, after))
    }

    /// The pattern after `Dp`, once for each element of the pack that it refers to.
    fn expansion(&mut self) -> Option<Type<'a>> {
        let outer = mem::take(&mut self.pack);
        let (start, remembered) = (self.rest, self.substitutions.len());
        let mut elements = vec![self.type_text()?];
        let len = self.pack.len.unwrap_or(1);
        for element in 1..len {
            self.pack = PackState { element, len: None };
            self.rest = start;
            self.substitutions.truncate(remembered);
            elements.push(self.type_text()?);
        }
        self.pack = outer;
        elements.truncate(len);
        self.list(&elements).map(Type::named)
    }

    /// `<bare-function-type>` without a result: the parameters, in parentheses.
    pub(super) fn parameters(&mut self) -> Option<&'a str> {
        let mut parameters = Vec::new();
        while !self.is_at_end_of_list() {
            let parameter = self.type_text()?;
            if parameter != "void" {
                parameters.push(parameter);
            }
        }
        let list = self.list(&parameters)?;
        self.concat(&["(", list, ")"])
    }

    /// Whether no more types follow. clang adds suffixes such as `.intern.8e5c` to static symbols.
    pub(super) fn is_at_end_of_list(&self) -> bool {
        matches!(self.peek(), None | Some(b'E' | b'.' | b'_'))
    }
}
