//! Decoding images on other threads before they are asked for.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{mem, process};

use kernpack_formats::store::Buffer;

use crate::Result;
use crate::storage::Storage;

/// The most bytes of prefetched images that may wait to be loaded.
const MAX_BYTES: u64 = 256 << 20;
/// The most prefetched images that may wait to be loaded. Each has a thread.
const MAX_IMAGES: usize = 64;

/// The images of one pack that are being decoded ahead, or are decoded and not yet taken.
///
/// Dropping it waits for its threads, so none of them outlives the pack.
#[derive(Default)]
pub(crate) struct Prefetcher {
    /// The process that first used it, or 0. A forked child has none of that process's threads.
    process: AtomicU32,
    /// It is emptied by hand, since a forked child must not touch the threads' handles.
    pending: mem::ManuallyDrop<Mutex<Vec<Prefetch>>>,
}

struct Prefetch {
    /// The image's position in the pack's index.
    image: usize,
    thread: JoinHandle<Result<Buffer>>,
}

impl Prefetcher {
    /// The list of images, unless this is a child of the process that it belongs to.
    fn pending(&self) -> Option<MutexGuard<'_, Vec<Prefetch>>> {
        let own = process::id();
        let first = (self.process).compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed);
        let is_own = first.err().is_none_or(|first| first == own);
        is_own.then(|| self.pending.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Starts decoding an image, unless it is pending already or would pass a limit.
    pub(crate) fn start(&self, storage: &Arc<Storage>, image: usize) {
        let Some(mut pending) = self.pending() else {
            return;
        };
        let image_size = |image| storage.entry(image).info.size;
        let pending_bytes: u64 = pending.iter().map(|other| image_size(other.image)).sum();
        if pending.len() >= MAX_IMAGES
            || pending_bytes + image_size(image) > MAX_BYTES
            || pending.iter().any(|other| other.image == image)
        {
            return;
        }
        let storage = Arc::clone(storage);
        let spawned = thread::Builder::new()
            .name("kernpack-prefetch".to_owned())
            .spawn(move || storage.decode(image));
        // If the system refuses a thread, the load decodes the image itself.
        if let Ok(thread) = spawned {
            pending.push(Prefetch { image, thread });
        }
    }

    /// Waits for an image and hands it over, or returns `None` if it was not prefetched.
    pub(crate) fn take(&self, image: usize) -> Option<Result<Buffer>> {
        let is_wanted = |prefetch: &mut Prefetch| prefetch.image == image;
        let prefetch = self.pending()?.extract_if(.., is_wanted).next()?;
        prefetch.thread.join().ok()
    }

    /// Waits for every thread and discards its image.
    pub(crate) fn clear(&self) {
        let pending = self.pending().map(|mut pending| mem::take(&mut *pending));
        for prefetch in pending.into_iter().flatten() {
            _ = prefetch.thread.join();
        }
    }
}

impl Drop for Prefetcher {
    fn drop(&mut self) {
        self.clear();
    }
}
