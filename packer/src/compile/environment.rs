//! All that compiling takes from the process that it runs in, read once and then passed around.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use kernpack_core::coverage::gpus::Native;
use kernpack_core::machine;

/// The environment variables, the user's folders, and the machine.
pub(crate) struct Environment {
    variables: Vec<(OsString, OsString)>,
    /// The name by which this program was called.
    pub(super) program: Option<PathBuf>,
    pub(super) home: Option<PathBuf>,
    pub(super) native_gpus: Native,
    /// Connects to the jobserver of the Cargo or Make that runs this program, if there is one.
    pub(super) jobserver: fn() -> Option<jobserver::Client>,
}

impl Environment {
    /// The environment of this process.
    pub(crate) fn current() -> Self {
        Self {
            variables: env::vars_os().collect(),
            program: env::args_os().next().map(PathBuf::from),
            home: env::home_dir(),
            native_gpus: machine::gpus,
            jobserver: inherited_jobserver,
        }
    }

    /// The value of a variable. An empty one counts as not set.
    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let is_named =
            |own: &OsStr| own == name || (cfg!(windows) && own.eq_ignore_ascii_case(name));
        let (_, value) = self.variables.iter().find(|(own, _)| is_named(own))?;
        (!value.is_empty()).then_some(value)
    }

    /// The value of a variable as text, which is empty if it is not set.
    pub(super) fn text(&self, name: &str) -> String {
        let value = self.get(name).unwrap_or_default();
        value.to_string_lossy().into_owned()
    }

    /// The value of a variable that holds one path.
    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    /// The paths in a variable that is split as PATH is.
    pub(super) fn paths(&self, name: &str) -> Vec<PathBuf> {
        let paths = env::split_paths(self.get(name).unwrap_or_default());
        paths.filter(|path| path != Path::new("")).collect()
    }

    /// The program that a shell in `folder` would run for `name`.
    pub(super) fn which(&self, name: impl AsRef<OsStr>, folder: &Path) -> Option<PathBuf> {
        which::which_in(name, self.get("PATH"), folder).ok()
    }

    /// An environment with these variables and nothing else.
    #[cfg(test)]
    pub(super) fn with_variables(variables: &[(&str, &str)]) -> Self {
        let owned = |&(name, value): &(&str, &str)| (name.into(), value.into());
        Self {
            variables: variables.iter().map(owned).collect(),
            program: None,
            home: None,
            native_gpus: || Ok(Vec::new()),
            jobserver: || None,
        }
    }
}

#[expect(
    unsafe_code,
    reason = "a jobserver may be inherited as bare file descriptors"
)]
fn inherited_jobserver() -> Option<jobserver::Client> {
    let check_that_it_is_a_pipe = true;
    // SAFETY: the file descriptors that MAKEFLAGS names must be the jobserver's, and not reused for
    // something else. Cargo and Make keep them open for a program that they give the variable to,
    // and the client works on duplicates. Where Make has closed them, the only files that this crate
    // has open here are not pipes, which the check refuses.
    let found = unsafe { jobserver::Client::from_env_ext(check_that_it_is_a_pipe) };
    found.client.ok()
}
