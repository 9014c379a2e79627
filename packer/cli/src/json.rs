//! The JSON forms that several commands share. Fields may be added, never changed.

use kernpack_formats::gpus::DriverVersion;
use kernpack_packer::coverage::{Coverage, Floor, Overview};
use kernpack_packer::input::Image;
use kernpack_packer::sizes::Node;
use serde_json::{Value, json};

/// What tells an image from the others of its module.
pub(crate) fn image(image: &Image) -> Value {
    let info = &image.info;
    json!({
        "kind": info.kind.to_string(),
        "target": info.target.to_string(),
        "version": info.version.map(|version| version.to_string()),
        "size": info.size,
        "sha256": info.sha256.to_string(),
    })
}

/// The fields of both objects.
pub(crate) fn join(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

/// A word that `--driver` reads back: `12.4` or `newest`.
pub(crate) fn driver(driver: DriverVersion) -> String {
    driver
        .cuda()
        .map_or_else(|| driver.to_string(), |cuda| cuda.to_string())
}

pub(crate) fn floor(floor: Option<Floor>) -> Value {
    let fields = floor.map(|floor| {
        json!({
            "driver": driver(floor.driver),
            "branch": floor.driver.branch(),
            "cause": floor.cause.name(),
            "text": floor.to_string(),
        })
    });
    fields.into()
}

pub(crate) fn coverage(row: &Coverage<'_>) -> Value {
    let missing: Vec<_> = row.missing.iter().map(|it| &it.module.name).collect();
    json!({
        "gpu": row.gpu.to_string(),
        "driver": row.platform.cuda().map(|cuda| driver(cuda.driver)),
        "coverage": row.extent().name(),
        "native_modules": row.native.len(),
        "jit_modules": row.jit.len(),
        "missing_modules": missing,
        "images": row.images(),
        "lowest_driver": floor(row.floor()),
    })
}

pub(crate) fn overview(overview: &Overview) -> Value {
    let rows = overview.groups.iter().flat_map(|group| {
        let (gets, extent) = (group.gets, group.extent.name());
        let gpus = group.gpus.iter();
        gpus.map(move |gpu| json!({"gpu": gpu.to_string(), "gets": gets, "coverage": extent}))
    });
    rows.collect()
}

pub(crate) fn sizes(node: &Node) -> Value {
    let mut fields = json!({"name": node.name, "stored_size": node.stored, "size": node.size});
    if !node.children.is_empty() {
        fields["children"] = node.children.iter().map(sizes).collect();
    }
    fields
}
