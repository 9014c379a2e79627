//! Load times on a GPU: a pack through our loader, beside the driver with NVIDIA's smallest fatbin.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Instant;

use kernpack::{Device, Pack};
use kernpack_formats::{ImageKind, cubin};
use tempfile::TempDir;

use crate::measure::{job_on, median};
use crate::{Result, loose};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// NVIDIA's `fatbinary`.
    #[arg(long, default_value = "fatbinary")]
    fatbinary: PathBuf,
    /// How many processes to start for each figure, which is their median.
    #[arg(long, default_value_t = 9)]
    runs: usize,
    /// Which module to load, by size.
    #[arg(long, value_enum, default_value_t)]
    module: Pick,
    /// Leave out the times from process start.
    #[arg(long)]
    live_only: bool,
    /// Packs of one input.
    #[arg(required = true)]
    packs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Pick {
    #[default]
    Largest,
    Median,
}

/// One module of a pack, and NVIDIA's forms of the cubin that GPU 0 gets from it.
pub(crate) struct Contest {
    title: String,
    module: String,
    kernel: String,
    bare: PathBuf,
    /// In size mode, with only the image that the driver needs.
    pub(crate) fatbin: PathBuf,
    _scratch: TempDir,
}

impl Contest {
    pub(crate) fn new(pack: &Path, pick: Pick, fatbinary: &Path) -> Result<Self> {
        let (pack, device) = (Pack::open(pack)?, Device::open(0)?);
        let mut cubins = Vec::new();
        for module in pack.modules() {
            let selection = pack.select(module, device.platform())?;
            let best = selection.candidates().first().cloned();
            cubins.extend(
                best.filter(|image| image.kind() == ImageKind::CUBIN)
                    .map(|image| (module, image)),
            );
        }
        cubins.sort_by_key(|cubin| std::cmp::Reverse(cubin.1.size()));
        let (module, image) = match pick {
            Pick::Largest => cubins.first(),
            Pick::Median => cubins.get(cubins.len() / 2),
        }
        .ok_or("no cubin fits the GPU")?;
        let bytes = image.to_bytes()?;

        let scratch = tempfile::tempdir()?;
        let [bare, fatbin] = ["bare.cubin", "size.fatbin"].map(|name| scratch.path().join(name));
        fs::write(&bare, &bytes)?;
        loose::fatbin(
            fatbinary,
            "size",
            &[(cubin::describe(&bytes)?, bare.clone())],
            &fatbin,
        )?;
        let (gpu, target) = (device.name(), image.target());
        Ok(Self {
            title: format!(
                "{gpu}: {module}, a cubin of {} bytes for {target}",
                bytes.len()
            ),
            module: (*module).to_owned(),
            kernel: cubin::kernel_names(&bytes)?
                .pop()
                .ok_or("the module has no kernel")?,
            bare,
            fatbin,
            _scratch: scratch,
        })
    }

    /// The median time in which each file loads, in ms.
    pub(crate) fn time(
        &self,
        files: &[&PathBuf],
        phase: Phase,
        runs: usize,
        has_two_cores: bool,
    ) -> Result<Vec<f64>> {
        let phase = if phase == Phase::Live {
            "live"
        } else {
            "start"
        };
        // Taking turns spreads any drift over all files.
        let mut times = vec![Vec::new(); files.len()];
        for _ in 0..runs {
            for (file, times) in files.iter().zip(&mut times) {
                let job = [
                    &"load" as _,
                    &phase as _,
                    file as _,
                    &self.module as _,
                    &self.kernel as _,
                ];
                times.push(1e3 * job_on(has_two_cores, &job, None)?);
            }
        }
        Ok(times.into_iter().map(median).collect())
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let contest = Contest::new(&options.packs[0], options.module, &options.fatbinary)?;
    let files = Vec::from_iter(
        [&contest.bare, &contest.fatbin]
            .into_iter()
            .chain(&options.packs),
    );
    let time = |phase| contest.time(&files, phase, options.runs, false);
    let live = time(Phase::Live)?;
    let start = (!options.live_only)
        .then(|| time(Phase::Start))
        .transpose()?;

    println!("{}\n", contest.title);
    println!(
        "| file | in a live context, ms | ÷ size mode | from process start, ms | ÷ size mode |"
    );
    println!("|---|--:|--:|--:|--:|");
    for (index, file) in files.iter().enumerate() {
        let cells = |times: &[f64]| format!("{:.2} | {:.2}", times[index], times[index] / times[1]);
        let name = file.file_name().unwrap_or_default().display();
        println!(
            "| {name} | {} | {} |",
            cells(&live),
            start.as_deref().map_or("|".to_owned(), cells)
        );
    }
    Ok(())
}

/// Where the clock starts.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Phase {
    /// Before the driver is opened.
    Start,
    /// Once there is a context.
    Live,
}

/// Loads a file that is in memory, as if embedded, until one of its kernels is ready to launch.
#[derive(clap::Args)]
pub(crate) struct Once {
    phase: Phase,
    file: PathBuf,
    module: String,
    kernel: String,
}

impl Once {
    pub(crate) fn run(self) -> Result<f64> {
        let bytes = fs::read(&self.file)?;
        let mut start = Instant::now();
        let device = Device::open(0)?;
        if self.phase == Phase::Live {
            device.raw_context()?;
            start = Instant::now();
        }
        if self.file.extension() == Some("kpk".as_ref()) {
            // Unloading and freeing are not part of the time.
            let pack = Box::leak(Box::new(Pack::from_bytes(bytes)?));
            std::mem::forget(pack.load(&self.module, &device)?.kernel(&self.kernel)?);
        } else {
            load_with_driver(bytes.leak(), &self.kernel, device.raw_context()?)?;
        }
        Ok(start.elapsed().as_secs_f64())
    }
}

#[allow(unsafe_code, reason = "the peer is the driver, called directly")]
fn load_with_driver(image: &[u8], kernel: &str, context: *mut c_void) -> Result<()> {
    type Handle = *mut c_void;
    let check = |status: c_int| {
        if status == 0 {
            Ok(())
        } else {
            Err(format!("the driver gave error {status}"))
        }
    };
    let (kernel, mut module, mut function) = (CString::new(kernel)?, null_mut(), null_mut());
    // SAFETY: the library is open already, the signatures are those in `cuda.h`, the context is
    // live, and the image is a whole cubin or fatbin that is never freed.
    unsafe {
        let driver = libloading::Library::new(Path::new("libcuda.so.1"))?;
        check(driver.get::<unsafe extern "C" fn(Handle) -> c_int>(
            "cuCtxSetCurrent",
        )?(context))?;
        let load = driver
            .get::<unsafe extern "C" fn(*mut Handle, *const u8) -> c_int>("cuModuleLoadData")?;
        check(load(&mut module, image.as_ptr()))?;
        let find = driver
            .get::<unsafe extern "C" fn(*mut Handle, Handle, *const c_char) -> c_int>(
                "cuModuleGetFunction",
            )?;
        check(find(&mut function, module, kernel.as_ptr()))?;
    }
    Ok(())
}
