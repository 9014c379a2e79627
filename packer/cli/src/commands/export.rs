//! `kernpack export`.

use std::path::{Path, PathBuf};

use kernpack_core::coverage::gpus;
use kernpack_core::scan::Hashing;
use kernpack_core::text::size;
use kernpack_core::tree::output;
use kernpack_core::{Result, error, read};
use kernpack_tools::export::{self, Exported, ObjectTarget};

use crate::terminal::{Status, Terminal};

/// Write a module as a fatbin or an offload bundle, or a pack as an object file
#[derive(clap::Args)]
#[command(after_help = "Example:
  kernpack export kernels.kpk --as fatbin --module saxpy -o saxpy.fatbin
  kernpack export kernels.kpk --as object --symbol my_kernels -o kernels.o")]
pub(crate) struct Args {
    /// The file or folder
    file: PathBuf,
    /// What to write
    #[arg(long = "as", value_enum, ignore_case = true, value_name = "FORM")]
    format: ExportFormat,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The module or its source file, where there are several
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// For an object: the pack's symbol [default: the file's stem, then _kpk]
    #[arg(long, value_name = "NAME")]
    symbol: Option<String>,
    /// For an object: x86_64-linux, aarch64-linux, x86_64-windows or a triple [default: this machine]
    #[arg(long, value_name = "TRIPLE", value_parser = ObjectTarget::parse)]
    target: Option<ObjectTarget>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    /// NVIDIA's container, for the driver and cuobjdump
    Fatbin,
    /// clang's container, for HIP
    Bundle,
    /// An ELF or COFF object that holds a pack under a symbol
    Object,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        if self.format != ExportFormat::Object && (self.symbol.is_some() || self.target.is_some()) {
            return Err(error::invalid(
                "--symbol and --target are for `--as object` only",
            ));
        }
        read::refuse_overwriting(&self.file, &self.output)?;
        let contents = read::path(&self.file, Hashing::Eager)?.whole()?;
        out.warnings(&contents.warnings);
        let module = self.module.as_deref();
        let target = self.target.unwrap_or(ObjectTarget::HOST);
        let exported = match self.format {
            ExportFormat::Fatbin => export::fatbin(&contents, module)?,
            ExportFormat::Bundle => export::bundle(&contents, module)?,
            ExportFormat::Object => export::object(&contents, module, self.symbol, target)?,
        };
        output::write(&self.output, exported.kind, &exported.bytes)?;
        if self.json {
            out.json_with_output(&self.output, &exported);
        } else {
            print(&self.output, &exported, out);
        }
        Ok(Status::Yes)
    }
}

fn print(path: &Path, exported: &Exported, out: &mut Terminal) {
    let holds = match &exported.symbol {
        Some(symbol) => format!("a pack as `{symbol}`, and its length as `{symbol}_size`"),
        None => Vec::from_iter(exported.images.iter().map(ToString::to_string)).join(", "),
    };
    let len = size(exported.bytes.len() as u64);
    out.line(format_args!("{}: {len}, {holds}", path.display()));
    for loss in &exported.losses {
        let what = match loss.lowest_driver {
            Some(lowest) => format!("{} is needed, for {}", lowest.driver.phrase(), lowest.cause),
            None => "no longer covered".to_owned(),
        };
        let gpus = gpus::ranges(&loss.gpus);
        out.line(format_args!("  lost coverage: {gpus}: {what}"));
    }
}
