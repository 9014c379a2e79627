//! Comparing C++ names, whichever of the equivalent ways they are written in.

/// Words that a symbol does not record in this form, each with what it records instead.
///
/// The integer types are those of 64-bit Linux, except that `long` is `long long` on Windows.
#[rustfmt::skip]
const ALIASES: [(&str, &str); 19] = [
    ("true", "1"), ("false", "0"), ("__restrict__", ""), ("restrict", ""),
    ("half", "__half"), ("half2", "__half2"), ("nv_bfloat16", "__nv_bfloat16"), ("nv_bfloat162", "__nv_bfloat162"),
    ("int8_t", "signed char"), ("uint8_t", "unsigned char"), ("int16_t", "short"), ("uint16_t", "unsigned short"),
    ("int32_t", "int"), ("uint32_t", "unsigned"), ("uint", "unsigned"),
    ("int64_t", SIGNED_64), ("ptrdiff_t", SIGNED_64), ("uint64_t", UNSIGNED_64), ("size_t", UNSIGNED_64),
];
const SIGNED_64: &str = if cfg!(windows) { "long long" } else { "long" };
const UNSIGNED_64: &str = if cfg!(windows) {
    "unsigned long long"
} else {
    "unsigned long"
};

/// How well a symbol fits the name that was asked for, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    Unrelated,
    /// It does not fit, but has the same name apart from namespaces, arguments and parameters.
    SameIdentifier,
    /// It fits if both namespaces and template arguments were left out.
    WithoutNamespacesAndArguments,
    WithoutNamespaces,
    WithoutArguments,
    Complete,
    /// The text is the same, down to the types of the template's numbers.
    Identical,
}

/// A name in a normal form, in which a blank precedes every token.
#[derive(Clone, Debug)]
pub(super) struct Spelling(String);

/// The parts of a [`Spelling`].
struct Parts<'a> {
    /// Any result type, and then the namespaces, each followed by `::`.
    scope: &'a str,
    identifier: &'a str,
    /// The template's arguments with their brackets, or nothing.
    arguments: &'a str,
    /// The parameters with their parentheses, or nothing.
    parameters: &'a str,
}

impl Spelling {
    /// Reads a name, which may have a result type and parameters.
    ///
    /// Aliases are replaced, numbers are in decimal and without casts, and `const` follows its type.
    /// There is no anonymous namespace, no `&` before a function's name, no `void` in place of
    /// parameters, and no `int` after `unsigned`, `short` or `long`.
    pub(super) fn of(mut text: &str) -> Self {
        let mut normal = Self(String::new());
        // For each open bracket, whether its current item started with a `const` that is still to be placed.
        let mut owes_const = vec![false];
        while let Some(token) = next_token(&mut text) {
            let previous = take_token(&mut normal.0.as_str()).get(1..).unwrap_or(",");
            match (previous, token) {
                ("<" | "(" | ",", "const") => {
                    owes_const.pop();
                    owes_const.push(true);
                    continue;
                }
                ("unsigned" | "short" | "long", "int") | ("<" | "(" | ",", "::" | "&") => continue,
                ("(", "void") if text.trim_ascii_start().starts_with(')') => continue,
                (_, "<" | "(") => owes_const.push(false),
                (_, "*" | "&" | "," | ">" | ")") => {
                    if owes_const.pop() == Some(true) {
                        normal.push("const");
                    }
                    owes_const.extend(matches!(token, "*" | "&" | ",").then_some(false));
                }
                _ => {}
            }
            let mut kept = normal.0.as_str();
            if let Some(number) = number(token) {
                take_brackets(&mut kept, b'(', b')');
                normal.0.truncate(kept.len());
                normal.push(&number);
            } else if let Some((_, meaning)) = ALIASES.iter().find(|(alias, _)| *alias == token) {
                (normal.0).truncate(kept.strip_suffix(" std ::").unwrap_or(kept).len());
                normal.push(meaning);
            } else {
                normal.push(token);
            }
        }
        normal
    }

    #[inline(never)]
    fn push(&mut self, tokens: &str) {
        if !tokens.is_empty() {
            self.0.push(' ');
            self.0 += tokens;
        }
    }

    fn parts(&self) -> Parts<'_> {
        let mut rest = self.0.as_str();
        Parts {
            parameters: take_brackets(&mut rest, b'(', b')'),
            arguments: take_brackets(&mut rest, b'<', b'>'),
            identifier: take_token(&mut rest),
            scope: rest,
        }
    }

    /// How well this name of a symbol fits the `wanted` one.
    pub(super) fn closeness_to(&self, wanted: &Self) -> Closeness {
        let (mut own, mut wanted) = (self.parts(), wanted.parts());
        if own.identifier != wanted.identifier {
            return Closeness::Unrelated;
        }
        // The parameters of `extern "C"` kernels are not known, so any are accepted.
        let parameters_fit = own.parameters.is_empty()
            || wanted.parameters.is_empty()
            || own.parameters == wanted.parameters;
        let has_arguments = own.arguments == wanted.arguments;

        // Any namespace may be left out, since a symbol does not tell which ones are inline.
        let (mut unmatched, mut has_namespaces) = (take_namespace(&mut wanted.scope), true);
        while let Some(namespace) = take_namespace(&mut own.scope) {
            match unmatched == Some(namespace) {
                true => unmatched = take_namespace(&mut wanted.scope),
                false => has_namespaces = false,
            }
        }
        let arguments_fit = has_arguments || wanted.arguments.is_empty();
        if !parameters_fit || !arguments_fit || unmatched.is_some() {
            return Closeness::SameIdentifier;
        }
        match (has_namespaces, has_arguments) {
            (true, true) => Closeness::Complete,
            (true, false) => Closeness::WithoutArguments,
            (false, true) => Closeness::WithoutNamespaces,
            (false, false) => Closeness::WithoutNamespacesAndArguments,
        }
    }
}

/// Removes the innermost namespace of a scope, and returns it. A result type is no namespace.
fn take_namespace<'a>(scope: &mut &'a str) -> Option<&'a str> {
    let whole = scope.strip_suffix(" ::")?;
    *scope = whole;
    // What is local to a function has that function for a namespace.
    take_brackets(scope, b'(', b')');
    take_brackets(scope, b'<', b'>');
    take_token(scope);
    whole.get(scope.len()..).filter(|name| *name != " void")
}

/// Removes the last token of a normal form, and returns it with its blank.
fn take_token<'a>(normal: &mut &'a str) -> &'a str {
    let blank = normal.bytes().rposition(|byte| byte == b' ');
    take_from(normal, blank)
}

/// Removes the bracketed group that ends a normal form and returns it, or nothing if there is none.
#[inline(never)]
fn take_brackets<'a>(normal: &mut &'a str, open: u8, close: u8) -> &'a str {
    if normal.as_bytes().last() != Some(&close) {
        return "";
    }
    let mut depth = 0;
    let bracket = normal.bytes().rposition(|byte| {
        depth += isize::from(byte == close) - isize::from(byte == open);
        depth == 0
    });
    take_from(normal, bracket.and_then(|bracket| bracket.checked_sub(1)))
}

/// Removes the text from `start` on, and returns it.
fn take_from<'a>(text: &mut &'a str, start: Option<usize>) -> &'a str {
    let halves = start.and_then(|start| text.split_at_checked(start));
    let taken;
    (*text, taken) = halves.unwrap_or((text, ""));
    taken
}

/// Splits off a word, a number with its sign, a character in quotes, `::`, or any other character.
fn next_token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    *text = text.trim_ascii_start();
    while let Some(rest) = text.strip_prefix("(anonymous namespace)::") {
        *text = rest.trim_ascii_start();
    }
    let len = match text.as_bytes() {
        [] => return None,
        [b':', b':', ..] => 2,
        [b'\'', 0..=0x7f, b'\'', ..] => 3,
        [b'-', rest @ ..] => 1 + rest.iter().take_while(is_word).count(),
        bytes => bytes.iter().take_while(is_word).count().max(1),
    };
    let token;
    (token, *text) = text.split_at_checked(len)?;
    Some(token)
}

/// An integer or character literal in decimal.
fn number(token: &str) -> Option<String> {
    let (sign, digits) = token.split_at(usize::from(token.starts_with('-')));
    let digits = digits.trim_end_matches(['u', 'U', 'l', 'L']);
    let value = match digits.as_bytes() {
        [b'\'', character, b'\''] => u64::from(*character),
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => u64::from_str_radix(digits, 8).ok()?,
        _ => digits.parse().ok()?,
    };
    Some(format!("{sign}{value}"))
}
