//! The HTML report in a real browser.

use kernpack_tests::{Ran, Sandbox, fetch, fixture, make};

#[test]
#[ignore = "needs a browser"]
fn the_page_draws_zooms_and_follows_the_colour_scheme() {
    let sandbox = Sandbox::default();
    let tiles = make::library(&[(
        ".nv_fatbin",
        &make::fatbin_of("tiles.sm_80.cubin tiles.sm_90.cubin"),
    )]);
    let hostile = "k/</script><img src=x>.o";
    sandbox.write(
        "k.whl",
        make::zip(&[
            ("k/tiles.so", &tiles),
            (hostile, &fixture("containers/saxpy.o")),
        ]),
    );
    sandbox.ok("report k.whl -o report.html");
    drive(&sandbox, "small");
}

/// Opens the sandbox's `report.html`, and runs the checks that `browser.py` has under this name.
pub(crate) fn drive(sandbox: &Sandbox, checks: &str) {
    let mut python = sandbox.command("python3", "");
    python
        .arg(kernpack_tests::checkout().join("tests/downloads/browser.py"))
        .args(["report.html", checks]);
    let ran = Ran::of(python.env("PYTHONPATH", fetch("playwright")));
    print!("{}", ran.exits(0).prints("the page works").stdout);
}
