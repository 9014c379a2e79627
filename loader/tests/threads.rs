//! No thread that a pack starts outlives the pack.

use std::cell::RefCell;
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use kernpack::{Pack, Platform};

const PACK: &[u8] = include_bytes!("../../fixtures/packs/default.kpk");

thread_local! {
    /// Every other thread that reads a [`SlowBytes`] holds its token here until that thread ends.
    static TOKEN: RefCell<Option<Arc<()>>> = const { RefCell::new(None) };
}

/// A pack's bytes, which delay the first read by each thread but their owner.
struct SlowBytes {
    owner: ThreadId,
    token: Weak<()>,
    started: mpsc::Sender<()>,
}

impl AsRef<[u8]> for SlowBytes {
    fn as_ref(&self) -> &[u8] {
        if thread::current().id() != self.owner && TOKEN.replace(self.token.upgrade()).is_none() {
            _ = self.started.send(());
            thread::sleep(Duration::from_millis(300));
        }
        PACK
    }
}

/// A pack that is in the middle of a prefetch, and a token of which each live thread has a clone.
fn prefetching_pack() -> (Pack, Arc<()>) {
    let token = Arc::new(());
    let (started, has_started) = mpsc::channel();
    let bytes = SlowBytes {
        owner: thread::current().id(),
        token: Arc::downgrade(&token),
        started,
    };
    let pack = Pack::from_bytes(bytes).unwrap();
    let platform = Platform::named("H100", None).unwrap();
    pack.prefetch("saxpy", &platform).unwrap();
    has_started.recv_timeout(Duration::from_secs(60)).unwrap();
    (pack, token)
}

#[test]
fn dropping_a_pack_waits_for_its_threads() {
    let (pack, token) = prefetching_pack();
    drop(pack);
    assert_eq!(Arc::strong_count(&token), 1, "a thread is still running");
}

#[test]
fn images_outlive_their_pack_but_its_threads_do_not() {
    let (pack, token) = prefetching_pack();
    let images = pack.images("saxpy").unwrap();
    drop(pack);
    assert_eq!(Arc::strong_count(&token), 1, "a thread is still running");
    for image in images {
        assert_eq!(image.to_bytes().unwrap().len() as u64, image.size());
    }
}

#[cfg(unix)]
#[test]
#[expect(unsafe_code, reason = "only the C library can fork")]
fn a_forked_child_does_not_wait_for_its_parents_threads() {
    let (pack, _token) = prefetching_pack();
    let platform = Platform::named("H100", None).unwrap();
    // SAFETY: the child only allocates, which the C library allows, and then exits at once.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(10);
            let selection = pack.select("saxpy", &platform);
            let is_decoded =
                selection.is_ok_and(|found| found.best().is_ok_and(|best| best.to_bytes().is_ok()));
            drop(pack);
            libc::_exit((!is_decoded).into());
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
