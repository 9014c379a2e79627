//! Showing what compilers print: only once, although each target of a source prints it again, and
//! with kernpack's own remedy where it has one.

use std::collections::HashSet;

use kernpack_core::{Context, Error};
use kernpack_formats::target::Sm;

/// Adds what to do about a failure that kernpack's settings can mend. `lowest_built` is the lowest of
/// the higher targets for which the same source did compile.
pub(super) fn with_remedy(error: Error, lowest_built: Option<Sm>) -> Error {
    let message = error.to_string();
    let says = |words| message.contains(words);
    // ptxas says, for example, "Feature 'cp.async' requires .target sm_80 or higher".
    let required = (message.split("requires .target ").skip(1))
        .filter_map(|rest| Sm::parse(rest.split_once(" or higher")?.0))
        .max();
    if let Some(lowest) = required.or(lowest_built) {
        let lowest = lowest.capability();
        error.help(format!(
            "if the source is meant for {lowest} and up, give it the range \">={lowest}\": as `arch` in a \
             manifest's `[[module]]` or of an input, or as its KERNPACK_ARCHITECTURES in CMake"
        ))
    } else if says("Unresolved extern function") || says("requires separate compilation mode") {
        error.help("to call across sources or launch from a kernel, add the flag `-rdc=true`, and give the sources one module name")
    } else if says("Undefined reference to") {
        error.help("only sources with `-rdc=true` and the same module name are linked together")
    } else {
        error
    }
}

/// One error for the failures of several jobs, each given with the name of its source.
pub(super) fn join_failures(mut failures: Vec<(String, Error)>) -> Option<Error> {
    // The other targets of a source repeat its errors. So do other sources, if the fault is in a
    // header that they share.
    let (mut sources, mut faults) = (HashSet::new(), HashSet::new());
    failures.retain(|(source, error)| {
        sources.insert(source.clone()) && faults.insert(fault_lines(error))
    });
    let errors = failures.into_iter().map(|(_, error)| error);
    errors.reduce(|first, next| first.reword(|first| format!("{first}\n\n{next}")))
}

/// The lines of a failure that point at a fault, without those that name the source being compiled.
fn fault_lines(error: &Error) -> Vec<String> {
    let message = error.to_string();
    let lines = message.lines().skip(1);
    let lines = lines.filter(|line| line.contains("error") || line.contains("fatal"));
    let lines = lines.filter(|line| !line.contains("detected in the compilation of"));
    lines.map(str::to_owned).collect()
}

/// What compilers printed, without the messages that an earlier target or step printed too.
pub(super) fn once_each<'a>(outputs: impl Iterator<Item = &'a str>) -> String {
    let mut messages: Vec<String> = Vec::new();
    for line in outputs.flat_map(str::lines) {
        // A message goes on over indented and empty lines.
        let goes_on = line.chars().next().is_none_or(char::is_whitespace);
        match messages.last_mut().filter(|_| goes_on) {
            Some(message) => *message += &format!("{line}\n"),
            None => messages.push(format!("{line}\n")),
        }
    }
    // Each kernel has its own statistics, even where the numbers are the same.
    let mut seen = HashSet::new();
    messages.retain(|message| {
        message.starts_with("ptxas info") || seen.insert(message.trim_end().to_owned())
    });
    messages.concat().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_shown_once_and_statistics_always() {
        let warning = |line| format!("k.cu({line}): warning: unused\n  int x;\n      ^\n\n");
        let statistics = "ptxas info    : Used 8 registers\n";
        let outputs = [
            warning(1) + statistics,
            warning(1) + &warning(2) + statistics,
        ];
        assert_eq!(
            once_each(outputs.iter().map(String::as_str)) + "\n",
            warning(1) + statistics + &warning(2) + statistics
        );
    }
}
