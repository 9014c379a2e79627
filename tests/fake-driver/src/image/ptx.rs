//! Enough of a PTX assembler to fail where the true one commonly does.

use super::Symbols;
use crate::arch::{Arch, Kind, Suffix};
use crate::config::{Version, parse_version};
use crate::status::{Refusal, Status};

const OPCODES: &str = "abs activemask add addc alloca and applypriority atom bar barrier bfe bfi \
    bfind bmsk bra brev brkpt brx call clusterlaunchcontrol clz cnot copysign cos cp createpolicy \
    cvt cvta discard div dp2a dp4a elect ex2 exit fence fma fns getctarank griddepcontrol isspacep \
    istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc mapa match max mbarrier membar min mma mov \
    movmatrix mul mul24 multimem nanosleep neg not or pmevent popc prefetch prefetchu prmt rcp red \
    redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct sqrt st stackrestore \
    stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 tensormap testp tex tld4 trap \
    txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 \
    vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor";

/// The functions that the driver supplies.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

pub(crate) struct Ptx {
    pub(crate) arch: Option<Arch>,
    version: Version,
    /// The text without its comments, on the same lines.
    code: String,
    non_ascii_line: Option<usize>,
}

impl Ptx {
    /// `None` unless `.version` is the first thing after blanks and comments.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let code = without_comments(&text);
        let mut words = words(&code);
        words.next().filter(|&word| word == ".version")?;
        let version = parse_version(words.next()?)?;
        let arch = match (words.next(), words.next()) {
            (Some(".target"), Some(name)) => Arch::parse(Kind::Ptx, name),
            _ => None,
        };
        drop(words);
        let non_ascii_line = text.lines().position(|line| !line.is_ascii());
        Some(Self {
            arch,
            version,
            code,
            non_ascii_line: non_ascii_line.map(|index| index + 1),
        })
    }

    /// Compiles for `gpu`, as a driver does that knows PTX up to `newest`.
    pub(crate) fn compile(&self, gpu: u32, newest: Version) -> Result<Symbols, Refusal> {
        let (major, minor) = self.version;
        if let Some(line) = self.non_ascii_line {
            return Err(fatal(&format!(
                "Unexpected non-ASCII character encountered on line {line}"
            )));
        }
        if self.version > newest {
            let message = format!(
                "fatal   : Unsupported .version {major}.{minor}; current version is '{}.{}'",
                newest.0, newest.1
            );
            return Err(Refusal {
                status: Status::UNSUPPORTED_PTX_VERSION,
                ..at_line(self.line_of(".version"), &message)
            });
        }
        let arch = self
            .arch
            .ok_or_else(|| fatal("Missing .target directive"))?;
        if self.version < first_isa(arch) {
            let message = format!(
                "error   : PTX .version {major}.{minor} does not support .target sm_{}",
                arch.number()
            );
            return Err(at_line(self.line_of(".target"), &message));
        }
        if !arch.fits(gpu) {
            return Err(fatal(
                "SM version specified by .target is higher than default SM version assumed",
            ));
        }
        self.check_instructions()?;
        self.link()
    }

    fn line_of(&self, directive: &str) -> usize {
        1 + self
            .code
            .lines()
            .take_while(|line| !line.contains(directive))
            .count()
    }

    /// Looks at the opcode of each line that starts a statement.
    fn check_instructions(&self) -> Result<(), Refusal> {
        let mut starts_statement = true;
        for (index, line) in self.code.lines().enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with(".loc") {
                continue;
            }
            let first = words(line)
                .find(|word| !word.starts_with('@'))
                .unwrap_or("");
            let opcode = first.split('.').next().unwrap_or("");
            if starts_statement
                && line.ends_with(';')
                && !line.contains(':')
                && opcode.starts_with(|c: char| c.is_ascii_alphabetic())
                && !OPCODES.split(' ').any(|known| known == opcode)
            {
                let message = format!("error   : Not a name of any known instruction: '{opcode}'");
                return Err(at_line(index + 1, &message));
            }
            starts_statement = line.ends_with([';', '{', '}', ':']);
        }
        if self.code.matches('{').count() != self.code.matches('}').count() {
            let message = "fatal   : Parsing error near '': syntax error";
            return Err(at_line(self.code.lines().count(), message));
        }
        Ok(())
    }

    fn link(&self) -> Result<Symbols, Refusal> {
        let words: Vec<_> = words(&self.code).collect();
        let mut symbols = Symbols::default();
        for (at, &word) in words.iter().enumerate() {
            match (word, &words[at + 1..]) {
                (".entry", [name, ..]) if !symbols.kernels.iter().any(|k| k == name) => {
                    symbols.kernels.push((*name).to_owned());
                }
                (".address_size", ["32", ..]) => {
                    return Err(fatal(
                        "32-Bit ABI (--machine 32 or 32-Bit addressing) is not supported",
                    ));
                }
                (".extern", [".func", ..]) => {
                    let name = function_name(&words[at + 2..]);
                    if !SYSTEM_CALLS.contains(&name) {
                        return Err(fatal(&format!("Unresolved extern function '{name}'")));
                    }
                }
                _ => {}
            }
        }
        symbols.variables = self.code.lines().filter_map(variable).collect();
        Ok(symbols)
    }
}

fn fatal(message: &str) -> Refusal {
    Refusal {
        status: Status::INVALID_PTX,
        log: format!("ptxas fatal   : {message}"),
    }
}

fn at_line(line: usize, message: &str) -> Refusal {
    Refusal {
        status: Status::INVALID_PTX,
        log: format!("ptxas application ptx input, line {line}; {message}"),
    }
}

fn first_isa(arch: Arch) -> Version {
    match (arch.sm, arch.suffix) {
        (107, _) => (9, 4),
        (88 | 110, _) => (9, 0),
        (103 | 121, _) | (_, Suffix::F) => (8, 8),
        (120, _) => (8, 7),
        (100 | 101, _) => (8, 6),
        (90, Suffix::A) => (8, 0),
        (89 | 90, _) => (7, 8),
        (87, _) => (7, 4),
        (86, _) => (7, 1),
        (80, _) => (7, 0),
        (75, _) => (6, 3),
        (72, _) => (6, 1),
        (70, _) => (6, 0),
        (60..=62, _) => (5, 0),
        (53, _) => (4, 2),
        (52, _) => (4, 1),
        (50, _) => (4, 0),
        _ => (1, 0),
    }
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| c.is_ascii_whitespace() || ",;(){}=".contains(c))
        .filter(|word| !word.is_empty())
}

fn without_comments(text: &str) -> String {
    let mut code = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(['/', '"', '#']) {
        code += &rest[..start];
        rest = &rest[start..];
        let past = |skip: usize, end: &str| {
            rest[skip..]
                .find(end)
                .map_or(rest.len(), |at| skip + at + end.len())
        };
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] | [b'#', ..] => past(1, "\n"),
            [b'/', b'*', ..] => past(2, "*/"),
            [b'"', ..] => past(1, "\""),
            _ => 1,
        };
        code.push(' ');
        code.extend(rest[..length].matches('\n'));
        rest = &rest[length..];
    }
    code + rest
}

/// The name in what follows `.func`, where the result may be declared first.
fn function_name<'a>(words: &[&'a str]) -> &'a str {
    let has_result = matches!(words.first(), Some(&(".param" | ".reg")));
    let mut names =
        (words.iter()).filter(|word| !word.starts_with(|c: char| c == '.' || c.is_ascii_digit()));
    names.nth(has_result.into()).copied().unwrap_or("")
}

/// Reads a line such as `.const .align 4 .b8 table[4] = {1, 2};`. Addresses in the value read as 0.
fn variable(line: &str) -> Option<(String, Vec<u8>)> {
    let mut words = words(line).skip_while(|&word| matches!(word, ".visible" | ".weak"));
    words
        .next()
        .filter(|&word| matches!(word, ".global" | ".const"))?;
    let bits: usize = words.find_map(|word| {
        let bits = word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?;
        bits.parse().ok()
    })?;
    let declarator = words.next()?;
    let (name, count) = match declarator.split_once('[') {
        Some((name, count)) => (name, count.strip_suffix(']')?.parse().ok()?),
        None => (declarator, 1),
    };
    let element = |word: &str| match word.get(..2) {
        Some("0f" | "0d" | "0x") => u64::from_str_radix(&word[2..], 16).map_or(0, i128::from),
        _ => word.parse().unwrap_or(0),
    };
    let mut value: Vec<u8> = words
        .flat_map(|word| element(word).to_le_bytes().into_iter().take(bits / 8))
        .collect();
    value.resize(count * bits / 8, 0);
    Some((name.to_owned(), value))
}
