//! Decoding an image before it is asked for.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crate::{Pack, Platform, Result};

/// The most bytes of images that wait to be loaded.
const MAX_BYTES: u64 = 256 << 20;
/// The most images that wait to be loaded, each with a thread.
const MAX_IMAGES: usize = 64;

type Decoded = kernpack_formats::Result<Vec<u8>>;

/// The images that are being decoded ahead, or are done and have not been taken.
#[derive(Default)]
pub(crate) struct Prefetched(Mutex<Vec<Job>>);

struct Job {
    image: usize,
    size: u64,
    thread: JoinHandle<Decoded>,
}

impl Prefetched {
    fn jobs(&self) -> MutexGuard<'_, Vec<Job>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for an image and hands it over, if it was prefetched.
    pub(crate) fn take(&self, image: usize) -> Option<Decoded> {
        let job = self
            .jobs()
            .extract_if(.., |job| job.image == image)
            .next()?;
        job.thread.join().ok()
    }

    /// Waits for the running jobs, which would otherwise fill the cache again, and drops all results.
    pub(crate) fn clear(&self) {
        let jobs = std::mem::take(&mut *self.jobs());
        jobs.into_iter().for_each(|job| _ = job.thread.join());
    }
}

impl Pack {
    /// Starts decoding the best image of a module on another thread, for the next load to use.
    ///
    /// Call it for each module between [`Device::open`](crate::Device::open) and whatever makes the
    /// context: the driver takes about 100 ms for that, while the CPU idles. [`Pack::load`] does
    /// this by itself for the first module.
    ///
    /// It is only a hint, and does nothing where no image fits or 64 images or 256 MiB are waiting.
    ///
    /// # Errors
    /// Only [`ErrorKind::NotFound`](crate::ErrorKind::NotFound). Damage is reported by the load.
    pub fn prefetch(&self, module: &str, platform: &Platform) -> Result<()> {
        let selection = self.select(module, platform)?;
        let Some((image, size)) = selection
            .candidates()
            .first()
            .map(|best| (best.index, best.size()))
        else {
            return Ok(());
        };
        let mut jobs = self.0.prefetched.jobs();
        let has_room = jobs.len() < MAX_IMAGES
            && jobs.iter().map(|job| job.size).sum::<u64>() + size <= MAX_BYTES;
        if has_room && jobs.iter().all(|job| job.image != image) {
            let pack = self.clone();
            let spawned = thread::Builder::new()
                .name("kernpack-prefetch".to_owned())
                .spawn(move || pack.0.reader.image(image));
            jobs.extend(spawned.ok().map(|thread| Job {
                image,
                size,
                thread,
            }));
        }
        Ok(())
    }
}
