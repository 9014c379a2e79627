use super::*;

/// Parses `command`, in which `$` is a folder of libraries, and changes every input that it finds.
fn changed(command: &str) -> (Line, String) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    for name in ["a.a", "liba.a", "libb.a", "crti.o", "crt.o"] {
        fs::write(folder.path().join(name), "!<arch>\n").unwrap();
    }
    fs::write(folder.path().join("libb.so"), "").unwrap();
    fs::write(folder.path().join("outer"), format!("-s @{root}/inner")).unwrap();
    fs::write(folder.path().join("inner"), format!("'{root}/a.a'")).unwrap();
    fs::write(folder.path().join("cycle"), format!("@{root}/cycle")).unwrap();

    let words = command.split(' ').map(|word| word.replace('$', root));
    let line = Line::parse(&Vec::from_iter(words.map(OsString::from)), &[]);
    let copy = |file: &Path| {
        (
            file.into(),
            Path::new("new").join(file.file_name().unwrap()),
        )
    };
    let edits = LineEdits {
        copies: line.linkable_files().map(copy).collect(),
        objects: vec!["rt.o".into()],
    };
    let response = folder.path().join("response");
    let words = line.edited(&edits, &response).unwrap();
    let mut text = words.join(OsStr::new(" ")).into_string().unwrap();
    for word in response::split(&fs::read(response).unwrap_or_default()) {
        text += &format!(" {}", String::from_utf8(word).unwrap());
    }
    let text = text.strip_suffix(" -ldl").unwrap();
    (line, text.replace(root, "$"))
}

#[test]
fn inputs_are_found_in_every_spelling() {
    for (command, expected) in [
        ("c++ $/a.a -o app", "c++ rt.o new/a.a -o app"),
        (
            "ccache c++ -oapp -la -L $",
            "ccache c++ -oapp rt.o new/liba.a -L $",
        ),
        (
            "c++ -L$ -l a -l:a.a -lb",
            "c++ -L$ rt.o new/liba.a new/a.a -lb",
        ),
        (
            "c++ -L$ -Wl,--push-state,-Bstatic -lb -Wl,--pop-state -lb",
            "c++ -L$ -Xlinker --push-state -Xlinker -Bstatic rt.o new/libb.a -Xlinker --pop-state -lb",
        ),
        (
            "c++ -Wl,--whole-archive,$/a.a",
            "c++ -Xlinker --whole-archive -Xlinker rt.o -Xlinker new/a.a",
        ),
        (
            "c++ -Wl,--start-lib $/a.a",
            "c++ -Xlinker rt.o -Xlinker --start-lib new/a.a",
        ),
        (
            "mold -run c++ -Wl,-s $/a.a",
            "mold -run c++ -Xlinker -s rt.o new/a.a",
        ),
        ("c++ $/libb.so $/a.a", "c++ rt.o $/libb.so new/a.a"),
        ("c++ -g @$/outer", "c++ -g @$/response -s rt.o new/a.a"),
        (
            "c++ -Wl,@$/inner",
            "c++ @$/response -Xlinker rt.o -Xlinker new/a.a",
        ),
        (
            "nvcc -optf $/inner -o=app",
            "nvcc --options-file $/response rt.o new/a.a -o=app",
        ),
        ("nvcc -L/no,$ -la,m", "nvcc -L/no -L$ rt.o new/liba.a -lm"),
        ("c++ $/crt.o", "c++ rt.o new/crt.o"),
        ("c++ @$/cycle", "c++ @$/response @$/cycle"),
    ] {
        assert_eq!(changed(command).1, expected, "{command}");
    }
}

#[test]
fn values_of_options_are_no_inputs() {
    let (line, text) =
        changed("c++ -o $/a.a -Wl,--exclude-libs,$/liba.a,--wrap,g,--dependency-file=d");
    assert_eq!(line.linkable_files().count(), 0);
    assert!(line.output.ends_with("a.a"));
    assert!(!text.contains("dependency"), "{text}");
}

#[test]
fn a_linker_gets_its_options_bare_and_keeps_its_start_files_first() {
    let (line, text) = changed("/usr/lib/gcc/collect2 -plugin x.so $/crti.o $/a.a");
    assert_eq!(line.output, Path::new("a.out"));
    assert_eq!(
        text,
        "/usr/lib/gcc/collect2 -plugin x.so new/crti.o rt.o new/a.a"
    );
}
