use std::path::Path;

use super::*;
use crate::arch::{Arch, Suffix};

fn read(path: &str) -> Vec<u8> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    std::fs::read(root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The rows of a table of measurements, without its heading.
pub(crate) fn rows(name: &str) -> Vec<Vec<String>> {
    let text = String::from_utf8(read(&format!("tests/data/{name}"))).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#')).skip(1);
    lines
        .map(|line| line.split('\t').map(str::to_owned).collect())
        .collect()
}

/// Loads `image` on the first GPU, with settings such as `A=1 B=2`.
fn verdict(image: &[u8], settings: &str) -> Verdict {
    let config = Config::read(|name| {
        let mut pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
        pairs
            .find(|pair| pair.0 == name)
            .map(|pair| pair.1.to_owned())
    });
    judge(&Input::from_slice(image), config.gpus[0].sm, &config)
}

fn code(fixture: &str, settings: &str) -> u32 {
    let outcome = verdict(&read(&format!("fixtures/{fixture}")), settings).outcome;
    outcome.map_or_else(|refusal| refusal.status.0, |_| 0)
}

fn ptx(version: &str, target: &str, body: &str) -> String {
    format!(".version {version}\n.target {target}\n.address_size 64\n.entry k()\n{{\n{body}\n}}")
}

/// A fatbin entry for a name such as `sm_90@11.8`, `ptx_80@7.0` or `ptx_90!bad`.
fn entry(name: &str) -> Vec<u8> {
    let (name, body) = name
        .strip_suffix("!bad")
        .map_or((name, "ret;"), |name| (name, "bogus;"));
    let (name, version) = name.split_once('@').unwrap_or((name, "9.0"));
    let arch = Arch::parse(Kind::Cubin, name).unwrap();
    let (kind, payload) = match name {
        "sm_90" | "sm_90a" => (2, read(&format!("fixtures/images/saxpy.{name}.cubin"))),
        _ if name.starts_with("sm_") => (2, b"never looked at on this GPU".to_vec()),
        _ => (
            1,
            ptx(version, &name.replace("ptx", "sm"), body).into_bytes(),
        ),
    };
    let flags: u64 = match arch.suffix {
        Suffix::None => 0,
        Suffix::A => 0x10_0000,
        Suffix::F => 0x20_0000,
    };
    let mut header = vec![0; 64];
    (header[0], header[4], header[28]) = (kind, 64, arch.sm as u8);
    header[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    header[40..48].copy_from_slice(&flags.to_le_bytes());
    [header, payload].concat()
}

#[test]
fn answers_as_the_true_driver_did() {
    let rows = rows("driver-selection.tsv");
    assert!(rows.len() > 300);
    for row in rows {
        let entries: Vec<u8> = row[0].split(' ').flat_map(entry).collect();
        let size = (entries.len() as u64).to_le_bytes();
        let fatbin = [b"\x50\xed\x55\xba\x01\0\x10\0", &size[..], &entries].concat();
        let Verdict { label, outcome } = verdict(&fatbin, &row[1]);
        let answer = match outcome {
            Ok(_) => label
                .replace("entry=", "#")
                .split(' ')
                .next()
                .unwrap()
                .to_owned(),
            Err(Refusal { status, .. }) => {
                format!(
                    "error {} {}",
                    status.0,
                    status.words().unwrap().0.to_str().unwrap()
                )
            }
        };
        assert!(
            format!("{} ", row[2]).starts_with(&format!("{answer} ")),
            "{row:?}: {answer}"
        );
    }
}

#[test]
fn bad_ptx_gets_the_true_code_and_log() {
    let good = ptx("9.0", "sm_90", "ret;");
    for (text, status, log) in [
        (
            ptx("9.5", "sm_90", "ret;"),
            222,
            "line 1; fatal   : Unsupported .version 9.5; current version is '9.0'",
        ),
        (
            ptx("9.0", "sm_100", "ret;"),
            218,
            "higher than default SM version",
        ),
        (
            ptx("7.0", "sm_90", "ret;"),
            218,
            ".version 7.0 does not support .target sm_90",
        ),
        (
            ptx("9.0", "sm_90", "@%p1 bogus.b32 %r1;"),
            218,
            "line 6; error   : Not a name of any known instruction: 'bogus'",
        ),
        (
            format!("{good}\n.extern .func (.param .b32 r) ext(.param .b32 a);"),
            218,
            "function 'ext'",
        ),
        (
            format!("// é\n{good}"),
            218,
            "non-ASCII character encountered on line 1",
        ),
        (good.replace('}', ""), 218, "syntax error"),
        (format!("\u{feff}{good}"), 200, "is not recognized"),
        ("plain text".to_owned(), 200, "is not recognized"),
        (String::new(), 200, "is not recognized"),
    ] {
        let refusal = verdict(text.as_bytes(), "").outcome.unwrap_err();
        assert_eq!(refusal.status.0, status, "{text}");
        assert!(refusal.log.contains(log), "{text}: {}", refusal.log);
    }
}

#[test]
fn unusual_ptx_loads() {
    let good = ptx("3.0", "sm_20", "ret;");
    for text in [
        good.replace('\n', "\r\n"),
        format!("\n /* .version 99.0\n */ // .entry hidden\n{good}"),
        format!("{good}\n.extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);"),
    ] {
        assert_eq!(verdict(text.as_bytes(), "").outcome.unwrap().kernels, ["k"]);
    }
}

#[test]
fn settings_decide_what_loads() {
    for (fixture, settings, expected) in [
        ("images/saxpy.sm_80.cubin", "", 209),
        ("images/saxpy.sm_80.cubin", "KERNPACK_FAKE_GPUS=8.6", 0),
        ("images/saxpy.sm_80.cubin", "KERNPACK_FAKE_GPUS=8.7", 209),
        (
            "images/saxpy.sm_80.cubin",
            "KERNPACK_FAKE_GPUS=9.0,8.0 CUDA_VISIBLE_DEVICES=1",
            0,
        ),
        ("images/saxpy.sm_90.cubin", "CUDA_FORCE_PTX_JIT=1", 0),
        ("images/saxpy.sm_90.cubin", "KERNPACK_FAKE_CUDA=12.9", 200),
        (
            "images/saxpy.sm_90.cubin",
            "KERNPACK_FAKE_REFUSE=sm_90a=200,sm_90=2",
            2,
        ),
        ("formats/cuda118_sm_90.cubin", "KERNPACK_FAKE_CUDA=11.8", 0),
        (
            "formats/cuda129_sm_100f.cubin",
            "KERNPACK_FAKE_GPUS=10.3 KERNPACK_FAKE_CUDA=12.9",
            0,
        ),
        (
            "formats/cuda129_sm_100a.cubin",
            "KERNPACK_FAKE_GPUS=10.3",
            209,
        ),
        (
            "formats/cuda135_sm_120a.cubin",
            "KERNPACK_FAKE_GPUS=12.1",
            209,
        ),
        ("formats/cuda135_sm_90_rel.cubin", "", 0),
        (
            "formats/cuda91_sm_20_elf32.cubin",
            "KERNPACK_FAKE_GPUS=2.0",
            200,
        ),
        (
            "images/saxpy.compute_90.ptx",
            "KERNPACK_FAKE_CUDA=12.9",
            222,
        ),
        ("images/saxpy.compute_75.ptx", "KERNPACK_FAKE_CUDA=10.0", 0),
        ("images/saxpy.compute_75.ptx", "KERNPACK_FAKE_NO_JIT=1", 221),
        ("images/saxpy.compute_75.ptx", "CUDA_DISABLE_JIT=1", 223),
        (
            "images/saxpy.compute_75.ptx",
            "CUDA_DISABLE_JIT=1 CUDA_DISABLE_PTX_JIT=0",
            0,
        ),
        (
            "containers/saxpy.plain.fatbin",
            "KERNPACK_FAKE_GPUS=10.3",
            0,
        ),
        (
            "containers/saxpy.plain.fatbin",
            "KERNPACK_FAKE_GPUS=7.0",
            209,
        ),
        ("containers/saxpy.zstd.fatbin", "", 801),
        ("formats/concat.fatbin", "", 209),
        ("formats/empty.fatbin", "", 209),
        ("vendors/saxpy.gfx942.co", "", 200),
    ] {
        assert_eq!(code(fixture, settings), expected, "{fixture} {settings}");
    }
}

#[test]
fn every_fixture_image_loads_on_its_own_gpu() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/images");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let (module, target) = stem.split_once('.').unwrap();
        let sm = Arch::parse(Kind::Cubin, target).unwrap().sm;
        let gpu = format!("KERNPACK_FAKE_GPUS={}.{}", sm / 10, sm % 10);
        let Verdict { label, outcome } = verdict(&std::fs::read(&path).unwrap(), &gpu);
        let symbols = outcome.unwrap_or_else(|refusal| panic!("{stem}: {refusal:?}"));

        // A bare cubin has no field for `f`.
        assert!(
            label.contains(&format!("target={} ", target.trim_end_matches('f'))),
            "{stem}: {label}"
        );
        match module {
            "tiles" => assert_eq!(symbols.kernels.len(), 16, "{stem}"),
            _ => assert_eq!(symbols.kernels, [module], "{stem}"),
        }
        if module == "poly" {
            let table = [1f32, 2., 3., 4.].map(f32::to_le_bytes).concat();
            assert_eq!(symbols.variables["coefficients"], table, "{stem}");
        }
    }
}
