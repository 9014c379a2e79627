//! Load times on a GPU: a pack through our loader, beside the driver with NVIDIA's smallest fatbin.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Instant;

use kernpack::{Device, Pack};
use kernpack_formats::{ImageKind, cubin};

use crate::measure::{job, median};
use crate::{Result, loose};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// NVIDIA's `fatbinary`.
    #[arg(long, default_value = "fatbinary")]
    fatbinary: PathBuf,
    /// How many processes to start for each figure, which is their median.
    #[arg(long, default_value_t = 9)]
    runs: usize,
    /// Take the module of median size, instead of the largest.
    #[arg(long)]
    median: bool,
    /// Leave out the times from process start.
    #[arg(long)]
    live_only: bool,
    /// Packs of one input.
    #[arg(required = true)]
    packs: Vec<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (pack, device) = (Pack::open(&options.packs[0])?, Device::open(0)?);
    let mut cubins = Vec::new();
    for module in pack.modules() {
        let best = pack
            .select(module, device.platform())?
            .candidates()
            .first()
            .cloned();
        cubins.extend(
            best.filter(|image| image.kind() == ImageKind::CUBIN)
                .map(|image| (module, image)),
        );
    }
    cubins.sort_by_key(|cubin| std::cmp::Reverse(cubin.1.size()));
    let (module, image) = cubins
        .get(if options.median { cubins.len() / 2 } else { 0 })
        .ok_or("no cubin fits the GPU")?;
    let bytes = image.to_bytes()?;
    let kernel = cubin::kernel_names(&bytes)?
        .pop()
        .ok_or("the module has no kernel")?;

    // The driver's fatbin holds only the image that it needs.
    let scratch = tempfile::tempdir()?;
    let (bare, fatbin) = (
        scratch.path().join("bare.cubin"),
        scratch.path().join("size.fatbin"),
    );
    fs::write(&bare, &bytes)?;
    loose::fatbin(
        &options.fatbinary,
        "size",
        &[(cubin::describe(&bytes)?, bare.clone())],
        &fatbin,
    )?;

    let files: Vec<&PathBuf> = [&bare, &fatbin].into_iter().chain(&options.packs).collect();
    let time = |phase: &str| {
        // Taking turns spreads any drift over all files.
        let mut times = vec![Vec::new(); files.len()];
        for _ in 0..options.runs {
            for (file, times) in files.iter().zip(&mut times) {
                times.push(1e3 * job(&[&"load", &phase, file, module, &kernel])?);
            }
        }
        Result::Ok(times.into_iter().map(median).collect::<Vec<f64>>())
    };
    let live = time("live")?;
    let start = if options.live_only {
        None
    } else {
        Some(time("start")?)
    };

    println!(
        "{}: {module}, a cubin of {} bytes for {}\n",
        device.name(),
        bytes.len(),
        image.target()
    );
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
enum Phase {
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
