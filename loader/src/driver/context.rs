//! Contexts, and making one current for a while.

use std::ptr;

use super::sys::Handle;
use super::{DeviceId, Driver};
use crate::{Error, ErrorKind, Result};

/// A `CUcontext`: a counted reference to a primary context, or one that the application owns.
#[derive(Debug)]
pub(crate) struct Context {
    pub(super) driver: &'static Driver,
    handle: Handle,
    /// The device whose primary context this is.
    retained: Option<DeviceId>,
}

// SAFETY: the driver lets any thread use any context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// The device's primary context, which takes about 100 ms to make if nobody has yet.
    pub(crate) fn primary(driver: &'static Driver, device: DeviceId) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        driver.check("cuDevicePrimaryCtxRetain", unsafe {
            (driver.core.primary_retain)(&mut handle, device.0)
        })?;
        Ok(Self {
            driver,
            handle,
            retained: Some(device),
        })
    }

    /// The calling thread's context, and its device.
    pub(crate) fn current(driver: &'static Driver) -> Result<(Self, DeviceId)> {
        let (mut handle, mut device) = (ptr::null_mut(), DeviceId(0));
        // SAFETY: the pointer is to a live handle.
        driver.check("cuCtxGetCurrent", unsafe {
            (driver.core.context_current)(&mut handle)
        })?;
        if handle.is_null() {
            let message = "this thread has no current CUDA context: make one current, or name the GPU by its number";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        // SAFETY: the pointer is to a live integer.
        driver.check("cuCtxGetDevice", unsafe {
            (driver.core.context_device)(&mut device.0)
        })?;

        // Only a primary context can be kept alive from here, and only comparing tells it is one.
        let (mut flags, mut active) = (0, 1);
        if let Some(state) = &driver.primary_state {
            // SAFETY: the pointers are to live integers.
            driver.check("cuDevicePrimaryCtxGetState", unsafe {
                (state.get)(device.0, &mut flags, &mut active)
            })?;
        }
        let primary = (active != 0)
            .then(|| Self::primary(driver, device))
            .transpose()?;
        let context = primary
            .filter(|primary| primary.handle == handle)
            .unwrap_or(Self {
                driver,
                handle,
                retained: None,
            });
        Ok((context, device))
    }

    pub(crate) fn as_raw(&self) -> Handle {
        self.handle
    }

    /// Runs `work` with this context current, then gives the thread back the one that it had.
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let driver = self.driver;
        // SAFETY: the context is retained, or its owner promised to keep it (see `Device::current`).
        driver.check("cuCtxPushCurrent", unsafe {
            (driver.core.context_push)(self.handle)
        })?;
        let value = work();
        // SAFETY: the pointer is to a live handle. Popping what was just pushed cannot fail.
        unsafe { (driver.core.context_pop)(&mut ptr::null_mut()) };
        Ok(value)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(device) = self.retained {
            // SAFETY: this balances the retain in `primary`. It fails only once the driver has shut down.
            unsafe { (self.driver.core.primary_release)(device.0) };
        }
    }
}
