//! The GPUs of this machine.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, fmt};

use kernpack_formats::select;
use kernpack_formats::target::Sm;

use crate::driver::{Context, DeviceId};
use crate::{ComputeCapability, Driver, Error, ErrorKind, Jit, Platform, Result};

/// An NVIDIA GPU of this machine, and the context that modules are loaded into.
///
/// Clones share the context. It is released once they and the modules loaded through them are gone.
#[derive(Clone, Debug)]
pub struct Device {
    state: Arc<DeviceState>,
    platform: Platform,
}

#[derive(Debug)]
struct DeviceState {
    driver: &'static Driver,
    id: DeviceId,
    ordinal: usize,
    name: String,
    capability: ComputeCapability,
    context: OnceLock<Arc<Context>>,
}

impl Driver {
    /// Starts the driver and lists its GPUs. No context is made.
    ///
    /// # Errors
    /// [`ErrorKind::NoGpu`] if there is none.
    pub fn devices(&self) -> Result<Vec<Device>> {
        (0..self.start()?).map(Device::open).collect()
    }
}

impl Device {
    /// The GPU with this number, as CUDA counts them, and its primary context.
    ///
    /// The context is made at the first load, while the image is being decoded.
    ///
    /// # Errors
    /// [`Error::is_no_gpu`] tells a machine without a GPU or driver from other failures.
    pub fn open(ordinal: usize) -> Result<Self> {
        let driver = Driver::get()?;
        Self::new(driver, ordinal, driver.device(ordinal)?, OnceLock::new())
    }

    /// The GPU of the calling thread's current context, and that context.
    ///
    /// A primary context, which the CUDA runtime, PyTorch and cudarc use, is kept alive by the
    /// device. A context from `cuCtxCreate` has no reference count, so call `cuCtxDestroy` only after
    /// you have dropped this device and its modules.
    pub fn current() -> Result<Self> {
        let driver = Driver::get()?;
        let count = driver.start()?;
        let (context, id) = Context::current(driver)?;
        let ordinal =
            (0..count).find(|&ordinal| driver.device(ordinal).is_ok_and(|found| found == id));
        let ordinal = ordinal.ok_or_else(|| {
            Error::new(
                ErrorKind::Driver,
                "the driver does not list the current context's GPU",
            )
        })?;
        Self::new(driver, ordinal, id, Arc::new(context).into())
    }

    fn new(
        driver: &'static Driver,
        ordinal: usize,
        id: DeviceId,
        context: OnceLock<Arc<Context>>,
    ) -> Result<Self> {
        let (name, capability) = (driver.device_name(id)?, driver.capability(id)?);
        let device_name = format!("GPU {ordinal} ({name}, {})", Sm::plain(capability));
        let platform = Platform(select::Platform {
            jit: Jit::from_variables(|name| env::var_os(name)),
            device_name: Some(device_name.into()),
            ..select::Platform::detected(capability, driver.version())
        });
        Ok(Self {
            state: Arc::new(DeviceState {
                driver,
                id,
                ordinal,
                name,
                capability,
                context,
            }),
            platform,
        })
    }

    /// Sets the JIT policy, which otherwise comes from `CUDA_FORCE_PTX_JIT` and
    /// `CUDA_DISABLE_PTX_JIT`, or their forms without `_PTX`.
    #[must_use]
    pub fn with_jit(self, jit: Jit) -> Self {
        Self {
            platform: self.platform.with_jit(jit),
            ..self
        }
    }

    /// The GPU's number.
    pub fn ordinal(&self) -> usize {
        self.state.ordinal
    }

    /// The product's name, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The GPU's compute capability.
    pub fn compute_capability(&self) -> ComputeCapability {
        self.state.capability
    }

    /// This GPU with its driver and JIT policy, for [`Pack::select`](crate::Pack::select) and
    /// [`Pack::load_with`](crate::Pack::load_with).
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// The `CUcontext`, to make current before launching. It is made now if it does not exist yet.
    pub fn raw_context(&self) -> Result<*mut c_void> {
        Ok(self.context()?.as_raw())
    }

    /// Keeps this device's context until the process ends, unless one is kept for the GPU already.
    ///
    /// Call this if your program allocates memory in that context, and holds no `Device` meanwhile.
    /// Unloading the last module would otherwise release the primary context, and that memory with it.
    pub fn keep_context(&self) {
        static KEPT: Mutex<BTreeMap<usize, Device>> = Mutex::new(BTreeMap::new());
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        kept.entry(self.ordinal()).or_insert_with(|| self.clone());
    }

    pub(crate) fn has_context(&self) -> bool {
        self.state.context.get().is_some()
    }

    /// The context, which the first call makes.
    pub(crate) fn context(&self) -> Result<&Arc<Context>> {
        let state = &self.state;
        if let Some(context) = state.context.get() {
            return Ok(context);
        }
        // Threads that race here retain the same context, and all but one release it again.
        let primary = Context::primary(state.driver, state.id)?;
        Ok(state.context.get_or_init(|| Arc::new(primary)))
    }
}

/// For kernpack's own tools, which select among images that are not in a pack.
#[doc(hidden)]
impl From<&Device> for select::Platform {
    fn from(device: &Device) -> Self {
        device.platform.0.clone()
    }
}

/// `GPU 0 (NVIDIA H100 80GB HBM3, sm_90) with driver 580 (CUDA 13.0)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.platform.fmt(f)
    }
}
