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

/// A name in its parts. Each is in a normal form, in which a blank precedes every token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Spelling {
    /// The namespaces, innermost first.
    scope: Vec<String>,
    identifier: String,
    /// The template's arguments with their brackets, or nothing.
    arguments: String,
    /// The parameters with their parentheses, or nothing.
    parameters: String,
}

impl Spelling {
    /// Reads a name, which may have a result type and parameters.
    pub(super) fn of(name: &str) -> Self {
        let tokens = normal_tokens(&name.replace("(anonymous namespace)::", ""));
        let mut rest = &tokens[..];
        let parameters = take_brackets(&mut rest, "(", ")").replace("( void )", "( )");
        let arguments = take_brackets(&mut rest, "<", ">");
        let identifier = rest.split_off_last().cloned().unwrap_or_default();
        let mut scope = Vec::new();
        // What stands before the namespaces is the result type, which tells no kernels apart.
        while let [before @ .., last] = rest
            && last == "::"
        {
            rest = before;
            let arguments = take_brackets(&mut rest, "<", ">");
            if let Some(name) = rest.split_off_last().filter(|name| *name != "void") {
                scope.push(format!("{name}{arguments}"));
            }
        }
        Self {
            scope,
            identifier,
            arguments,
            parameters,
        }
    }

    /// How well this name of a symbol fits the `wanted` one.
    pub(super) fn closeness_to(&self, wanted: &Self) -> Closeness {
        if self.identifier != wanted.identifier {
            return Closeness::Unrelated;
        }
        // The parameters of `extern "C"` kernels are not known, so any are accepted.
        let parameters_fit = self.parameters.is_empty()
            || wanted.parameters.is_empty()
            || self.parameters == wanted.parameters;
        let has_arguments = self.arguments == wanted.arguments;
        // Any namespace may be left out, since a symbol does not tell which ones are inline.
        let mut own_scope = self.scope.iter();
        let scope_fits = (wanted.scope.iter()).all(|name| own_scope.any(|own| own == name));
        if !(parameters_fit && scope_fits && (has_arguments || wanted.arguments.is_empty())) {
            return Closeness::SameIdentifier;
        }
        match (self.scope == wanted.scope, has_arguments) {
            (true, true) => Closeness::Complete,
            (true, false) => Closeness::WithoutArguments,
            (false, true) => Closeness::WithoutNamespaces,
            (false, false) => Closeness::WithoutNamespacesAndArguments,
        }
    }
}

/// Removes the bracketed group that ends `tokens` and returns it, or returns nothing if there is none.
fn take_brackets(tokens: &mut &[String], open: &str, close: &str) -> String {
    let (before, group) = tokens.split_at(group_start(tokens, open, close).unwrap_or(tokens.len()));
    *tokens = before;
    group.iter().flat_map(|token| [" ", token]).collect()
}

/// The position of the bracket that the last token closes.
fn group_start(tokens: &[String], open: &str, close: &str) -> Option<usize> {
    tokens.last().filter(|last| *last == close)?;
    let mut depth = 0;
    tokens.iter().rposition(|token| {
        depth += isize::from(token == close) - isize::from(token == open);
        depth == 0
    })
}

/// The tokens of a name, with aliases replaced, numbers in decimal and without casts, `const` after
/// its type, no `&` before a function's name, and no `int` after `unsigned`, `short` or `long`.
fn normal_tokens(mut text: &str) -> Vec<String> {
    let mut tokens: Vec<String> = Vec::new();
    // For each open bracket, whether its current item started with a `const` that is still to be placed.
    let mut owes_const = vec![false];
    while let Some(token) = next_token(&mut text) {
        let previous = tokens.last().map_or(",", String::as_str);
        match (previous, token) {
            ("<" | "(" | ",", "const") => {
                owes_const.pop();
                owes_const.push(true);
                continue;
            }
            ("unsigned" | "short" | "long", "int") | ("<" | "(" | ",", "::" | "&") => continue,
            (_, "<" | "(") => owes_const.push(false),
            (_, "*" | "&" | "," | ">" | ")") => {
                tokens.extend((owes_const.pop() == Some(true)).then(|| "const".to_owned()));
                owes_const.extend(matches!(token, "*" | "&" | ",").then_some(false));
            }
            _ => {}
        }
        if let Some(number) = number(token) {
            tokens.truncate(group_start(&tokens, "(", ")").unwrap_or(tokens.len()));
            tokens.push(number);
        } else if let Some((_, meaning)) = ALIASES.iter().find(|(alias, _)| *alias == token) {
            if tokens.ends_with(&["std".to_owned(), "::".to_owned()]) {
                tokens.truncate(tokens.len() - 2);
            }
            tokens.extend(
                meaning
                    .split(' ')
                    .filter(|word| !word.is_empty())
                    .map(str::to_owned),
            );
        } else {
            tokens.push(token.to_owned());
        }
    }
    tokens
}

/// Splits off a word, a number with its sign, a character in quotes, `::`, or any other character.
fn next_token<'a>(text: &mut &'a str) -> Option<&'a str> {
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    *text = text.trim_ascii_start();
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
