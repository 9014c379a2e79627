use std::path::{Path, PathBuf};

use kernpack_packer::coverage::gpus;
use kernpack_packer::export::{self, Exported, Loss, ObjectPlatform};
use kernpack_packer::input::Purpose;
use kernpack_packer::text::size;
use kernpack_packer::{Result, input, output};
use serde_json::{Value, json};

use crate::json;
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
    form: Form,
    /// The file to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The module, where there are several
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    /// For an object: the pack's symbol [default: the file's stem, then _kpk]
    #[arg(long, value_name = "NAME")]
    symbol: Option<String>,
    /// For an object: x86_64-linux, aarch64-linux, x86_64-windows or a triple [default: this machine]
    #[arg(long, value_name = "TRIPLE", value_parser = ObjectPlatform::parse)]
    target: Option<ObjectPlatform>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    /// NVIDIA's container, for the driver and cuobjdump
    Fatbin,
    /// clang's container, for HIP
    Bundle,
    /// An ELF or COFF object that holds a pack under a symbol
    Object,
}

impl Args {
    pub(crate) fn run(self, out: &mut Terminal) -> Result<Status> {
        if self.form != Form::Object && (self.symbol.is_some() || self.target.is_some()) {
            out.error("--symbol and --target are for `--as object` only");
            return Ok(Status::Failed);
        }
        output::refuse_overwriting(&self.file, &self.output)?;
        let contents = input::read(&self.file, Purpose::Images)?.whole()?;
        out.warnings(&contents.warnings);
        let module = self.module.as_deref();
        let symbol = (self.form == Form::Object).then(|| {
            self.symbol
                .unwrap_or_else(|| export::default_symbol(&contents))
        });
        let done = match (&symbol, self.form) {
            (Some(symbol), _) => {
                let platform = self.target.unwrap_or(ObjectPlatform::HOST);
                export::object(&contents, module, symbol, platform)?
            }
            (None, Form::Bundle) => export::bundle(&contents, module)?,
            (None, _) => export::fatbin(&contents, module)?,
        };
        output::write(&self.output, &done.bytes)?;
        if self.json {
            out.json(to_json(&self.output, &done, symbol.as_deref()));
        } else {
            print(&self.output, &done, symbol.as_deref(), out);
        }
        Ok(Status::Yes)
    }
}

fn print(path: &Path, done: &Exported, symbol: Option<&str>, out: &mut Terminal) {
    let holds = match symbol {
        Some(symbol) => format!("a pack as `{symbol}`, and its length as `{symbol}_size`"),
        None => Vec::from_iter(done.images.iter().map(ToString::to_string)).join(", "),
    };
    let len = size(done.bytes.len() as u64);
    out.line(format_args!("{}: {len}, {holds}", path.display()));
    for loss in &done.losses {
        let what = match loss.floor {
            Some(floor) => format!("{} is needed, for {}", floor.driver.phrase(), floor.cause),
            None => "no longer covered".to_owned(),
        };
        out.line(format_args!(
            "  lost coverage: {}: {what}",
            gpus::ranges(&loss.gpus)
        ));
    }
}

fn to_json(path: &Path, done: &Exported, symbol: Option<&str>) -> Value {
    let loss =
        |it: &Loss| json!({"gpus": json::gpus(&it.gpus), "lowest_driver": json::floor(it.floor)});
    json!({
        "output": path.to_string_lossy(),
        "size": done.bytes.len(),
        "symbol": symbol,
        "images": done.images.iter().map(json::target).collect::<Value>(),
        "losses": done.losses.iter().map(loss).collect::<Value>(),
    })
}
