//! Turning a symbol back into its name in the source.
//!
//! nvcc mangles device code by the Itanium C++ ABI on every host. This reads the part of that grammar
//! which the names of kernels use. The crate `cpp_demangle` reads all of it, but adds 420 kB to a
//! program, which is most of what the whole loader may take, and misplaces the `*` of `Args*...`.
//!
//! The comments name each function's production in the ABI. A function returns `None` for text that
//! it cannot follow. The small steps are never inlined, since this code is in every user's program.

mod arena;
mod names;
mod types;

use self::arena::Arena;
use self::types::Type;

/// The deepest nesting of types that is followed.
const MAX_DEPTH: usize = 128;
/// A symbol refers back to its own parts, so a short one can stand for gigabytes of text. The text
/// that is made for one may be this many times as long as the symbol.
const MAX_GROWTH: usize = 2000;

/// A kernel or variable as its source declares it.
pub struct Declaration {
    /// The result type, which only the symbol of a template records, or else nothing.
    pub result: String,
    /// The name with its namespaces and template arguments.
    pub name: String,
    /// A function's parameters in parentheses, nothing for a variable, or `None` if they cannot be read.
    pub parameters: Option<String>,
}

/// What a symbol declares, or `None` if its name cannot be read. A symbol that is not mangled is its
/// own name.
pub fn declaration(symbol: &str) -> Option<Declaration> {
    let symbol = without_static_prefix(symbol);
    let Some(rest) = symbol.strip_prefix("_Z") else {
        return Some(Declaration {
            result: String::new(),
            name: symbol.to_owned(),
            parameters: Some(String::new()),
        });
    };
    let arena = Arena::default();
    let mut parser = Parser {
        rest,
        arena: &arena,
        substitutions: Vec::new(),
        arguments: Vec::new(),
        pack_elements: Vec::new(),
        pack: PackState::default(),
        depth: 0,
        room: MAX_GROWTH.saturating_mul(rest.len()),
    };
    let name = parser.name(Role::Entity)?;
    let (result, parameters) = parser.signature(&name).unzip();
    Some(Declaration {
        result: result.unwrap_or_default().to_owned(),
        name: name.text.to_owned(),
        parameters: parameters.map(str::to_owned),
    })
}

/// Removes what `-rdc` puts before a static symbol: `__nv_static_`, a length, `_`, an id of that
/// length, and `_`.
pub fn without_static_prefix(symbol: &str) -> &str {
    let own = || {
        let (len, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(len.parse().ok()?..)?.strip_prefix('_')
    };
    own().unwrap_or(symbol)
}

struct Parser<'a> {
    /// The text that is still to be read.
    rest: &'a str,
    /// Where the next text that is made will be kept.
    arena: &'a Arena,
    /// The names and types so far, which `S_`, `S0_` and so on refer to.
    substitutions: Vec<Type<'a>>,
    /// The template arguments of the current function, which `T_`, `T0_` and so on refer to.
    arguments: Vec<Argument<'a>>,
    /// The elements of all argument packs so far.
    pack_elements: Vec<Type<'a>>,
    pack: PackState,
    depth: usize,
    /// How many more bytes of text may be made.
    room: usize,
}

/// What a name is the name of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A function or variable. Its template arguments are those that `T_` refers to.
    Entity,
    Type,
}

/// A template's argument.
#[derive(Clone, Copy)]
enum Argument<'a> {
    One(Type<'a>),
    /// The position of the first element in [`Parser::pack_elements`], and how many there are.
    Pack(usize, usize),
}

/// How far the expansion of an argument pack, such as `Args*...`, has come.
#[derive(Clone, Copy, Default)]
struct PackState {
    /// The element that a reference to a pack stands for.
    element: usize,
    /// The length of the pack that was last referred to.
    len: Option<usize>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    /// Moves past `prefix` if the text starts with it.
    #[inline(never)]
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    #[inline(never)]
    fn take(&mut self, len: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(len)?;
        Some(taken)
    }

    /// Takes the text before the next `end`, and moves past that too.
    #[inline(never)]
    fn take_until(&mut self, end: u8) -> Option<&'a str> {
        let taken = self.take(self.rest.bytes().position(|byte| byte == end)?)?;
        self.take(1).and(Some(taken))
    }

    #[inline(never)]
    fn number(&mut self) -> Option<usize> {
        let len = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        self.take(len)?.parse().ok()
    }

    /// Reads the position in a reference: `_` is 0, `0_` is 1, and so on.
    #[inline(never)]
    fn position(&mut self, radix: u32) -> Option<usize> {
        match self.take_until(b'_')? {
            "" => Some(0),
            digits => usize::from_str_radix(digits, radix).ok()?.checked_add(1),
        }
    }

    /// The pieces as one text, unless too much text has been made already.
    #[inline(never)]
    fn concat(&mut self, pieces: &[&str]) -> Option<&'a str> {
        self.room = self.room.checked_sub(size_of::<(String, Arena)>())?;
        let mut text = String::new();
        for piece in pieces {
            self.room = self.room.checked_sub(piece.len())?;
            text += piece;
        }
        let kept;
        (kept, self.arena) = self.arena.keep(text);
        Some(kept)
    }

    /// The items with commas between them. The expansion of an empty pack has no text, and is left out.
    #[inline(never)]
    fn list(&mut self, items: &[&str]) -> Option<&'a str> {
        let mut pieces = Vec::new();
        for item in items.iter().filter(|item| !item.is_empty()) {
            pieces.extend([", ", item]);
        }
        self.concat(pieces.get(1..).unwrap_or_default())
    }

    /// Makes a name or type one that later parts can refer to.
    #[inline(never)]
    fn remember(&mut self, part: Type<'a>) {
        self.substitutions.push(part);
    }

    /// Runs a step that may lead back to itself, unless the nesting is too deep.
    fn nested<T>(&mut self, step: fn(&mut Self) -> Option<T>) -> Option<T> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let result = step(self);
        self.depth -= 1;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demangle(symbol: &str) -> String {
        declaration(symbol).map_or(symbol.to_owned(), |found| {
            found.name + &found.parameters.unwrap_or_default()
        })
    }

    #[test]
    fn symbols_give_their_names_in_the_source() {
        for (symbol, name) in [
            ("saxpy", "saxpy"),
            ("_ZN3ops5tableE", "ops::table"),
            ("_ZN3ops2tvIiEE", "ops::tv<int>"),
            ("_ZL4fillPf.intern.8e5c1d2f", "fill(float*)"),
            ("__nv_static_25__76dcb4f7_4_k_cu_29339763_sv", "sv"),
            (
                "_ZN34_INTERNAL_76dcb4f7_4_k_cu_2933976336_GLOBAL__N__76dcb4f7_4_k_cu_293397636hiddenE",
                "(anonymous namespace)::hidden",
            ),
            ("_ZN3ops2enILNS_1EE1EEEvv", "ops::en<(ops::E)1>()"),
            ("_Z1kIJifEEvDpPT_", "k<int, float>(int*, float*)"),
            ("_Z1kIJEEviDpT_", "k<>(int)"),
            (
                "_Z1kPFfiEPA4_KfRSt5arrayIiLm2EE",
                "k(float (*)(int), float const (*) [4], std::array<int, (unsigned long)2>&)",
            ),
            ("_Z1kIXadL_Z3addffEEEvPf", "k<&add>(float*)"),
            (
                "_Z1kIZ4mainEUliE0_EvT_",
                "k<main::{lambda(int)#2}>(main::{lambda(int)#2})",
            ),
            ("_Z1kI1AEvNT_4typeE", "k<A>(A::type)"),
            // The parameter's type is an expression, which is not read.
            ("_Z1kIiEvDTplfp_fp_E", "k<int>"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
            // No part of a symbol may cause a panic.
            (0..symbol.len()).for_each(|len| drop(demangle(&symbol[..len])));
        }
    }

    #[test]
    fn a_symbol_that_doubles_or_nests_without_end_is_not_followed() {
        let ids = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
        let pairs = String::from_iter(ids.map(|id| format!("S_IS{id}_S{id}_E")));
        assert_eq!(demangle(&format!("_Z1f1pIiiE{pairs}")), "f");
        for part in ["P", "Dp", "1aI", "Z", "1aIJ", "1aIXad", "1aIL_Z"] {
            assert_eq!(demangle(&format!("_Z1f{}", part.repeat(100_000))), "f");
        }
        let expansions = format!(
            "_Z1fIJiiiiiiiiEEv{}T_{}",
            "Dp1aIT_".repeat(40),
            "E".repeat(40)
        );
        assert!(demangle(&expansions).starts_with("f<int, "));
    }
}
