//! Compiling the CUDA sources of a pack: which jobs each takes, and which are then linked.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kernpack_core::Result;
use kernpack_core::text::{printable, some_of};
use kernpack_core::tree::Blob;
use kernpack_formats::gpus::nvidia;
use kernpack_formats::target::{Sm, Suffix};

use super::arch::{self, ArchList, Targets, Wanted};
use super::compiler::Compiler;
use super::job::Job;
use super::link::Linker;
use super::search::{self, CompilerKind};
use super::source::CudaSource;
use super::{Compilation, Recipe};

/// A source to compile.
pub(crate) struct SourceRequest<'a> {
    pub(crate) path: &'a Path,
    /// The source, if it is in memory.
    pub(crate) text: Option<&'a Blob>,
    /// Sources with `-rdc=true` are linked with the others of their module.
    pub(crate) module: &'a str,
    pub(crate) recipe: &'a Recipe,
}

/// The code for one target: a fatbin, or a linked cubin.
pub(crate) struct Compiled {
    /// The positions of the sources that went into it.
    pub(crate) sources: Vec<usize>,
    pub(crate) part: Part,
    pub(crate) bytes: Vec<u8>,
}

/// Which of a source's kernels some code has. nvcc compiles the two kinds apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Ordinary,
    Tile,
}

/// What a job of nvcc is for.
struct Purpose {
    source: usize,
    part: Part,
    compiler: (Compiler, Sm),
}

struct JobPlan {
    jobs: Vec<(Purpose, Job)>,
    /// The modules that will lack the PTX which the list asks for.
    without_ptx: BTreeSet<String>,
}

impl Compilation<'_> {
    /// Compiles `.cu` files, and links those that are relocatable.
    pub(crate) fn compile_sources(
        &mut self,
        requests: &[SourceRequest<'_>],
    ) -> Result<Vec<Compiled>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let prepare = |request| self.prepare(request);
        let sources: Vec<_> = requests.iter().map(prepare).collect::<Result<_>>()?;
        let JobPlan { jobs, without_ptx } = self.plan(requests, &sources)?;
        if !without_ptx.is_empty() {
            self.warnings.push(format!(
                "device-linked code has no PTX, so only GPUs with a cubin can load {}",
                some_of(without_ptx)
            ));
        }
        let outputs = self.run(jobs)?;
        self.warn_of_unstable_symbols(&sources, &outputs);
        for source in &sources {
            let folders = source.effective.include_folders().into_iter();
            let mut folders = Vec::from_iter(folders.map(|folder| source.folder.join(folder)));
            // `#include "…"` looks beside the source first, so a new header there hides those of `-I`.
            if !folders.is_empty() {
                folders.extend(
                    source
                        .folder
                        .join(&source.path)
                        .parent()
                        .map(Path::to_owned),
                );
            }
            self.include_folders
                .extend(folders.into_iter().filter(|folder| folder.is_dir()));
        }

        let (to_link, finished): (Vec<_>, Vec<_>) = (outputs.into_iter())
            .partition(|(purpose, _)| sources[purpose.source].effective.is_relocatable());
        let mut compiled = self.link(requests, &sources, to_link)?;
        compiled.extend(finished.into_iter().map(|(purpose, bytes)| Compiled {
            sources: vec![purpose.source],
            part: purpose.part,
            bytes,
        }));
        Ok(compiled)
    }

    fn prepare(&self, request: &SourceRequest<'_>) -> Result<CudaSource> {
        let flags = [
            &search::nvcc_flags(&self.settings.toolkits, self.environment)[..],
            &self.settings.source_flags,
            &self.flags(request.recipe),
        ];
        let folder = &request.recipe.folder;
        CudaSource::new(
            request.path,
            request.text,
            folder,
            flags.concat(),
            self.environment,
        )
    }

    /// Decides which jobs nvcc gets.
    fn plan(&self, requests: &[SourceRequest<'_>], sources: &[CudaSource]) -> Result<JobPlan> {
        let common = match &self.arch {
            Some(arch) => arch.clone(),
            None => {
                ArchList::from_variables(&arch::VARIABLES, self.environment)?.unwrap_or_default()
            }
        };
        let compilers = self.compilers(CompilerKind::Nvcc)?;
        let (mut all_targets, mut without_ptx) = (Vec::new(), BTreeSet::new());
        let mut linked_targets: BTreeMap<&str, BTreeSet<Sm>> = BTreeMap::new();
        for (request, source) in requests.iter().zip(sources) {
            let arch = request
                .recipe
                .arch_within(Some(&common))
                .unwrap_or_default();
            let targets = arch.targets(|| compilers.targets(), self.environment.native_gpus)?;
            if source.effective.is_relocatable() {
                if targets.values().any(|wanted| wanted.ptx) {
                    without_ptx.insert(format!("`{}`", printable(request.module)));
                }
                let of_module = linked_targets.entry(request.module).or_default();
                of_module.extend(targets.keys());
            }
            all_targets.push(targets);
        }

        let mut jobs = Vec::new();
        for (position, (source, mut targets)) in sources.iter().zip(all_targets).enumerate() {
            if source.effective.is_relocatable() {
                targets = for_linking(&targets, &linked_targets[requests[position].module]);
            }
            let tile_targets = match source.effective.has_tile_kernels_apart() {
                true => for_tile_kernels(&targets),
                false => Targets::new(),
            };
            for (part, targets) in [(Part::Ordinary, targets), (Part::Tile, tile_targets)] {
                for (target, wanted) in targets {
                    let compiler = compilers.choose(target, None)?;
                    let output = match part {
                        Part::Ordinary => "-fatbin",
                        Part::Tile => "-tilefatbin",
                    };
                    let job = Job::nvcc(compiler.clone(), output, wanted, source);
                    jobs.push((
                        Purpose {
                            source: position,
                            part,
                            compiler,
                        },
                        job,
                    ));
                }
            }
        }
        Ok(JobPlan { jobs, without_ptx })
    }

    /// Links the relocatable fatbins that have the same module and target.
    fn link(
        &mut self,
        requests: &[SourceRequest<'_>],
        sources: &[CudaSource],
        mut fatbins: Vec<(Purpose, Vec<u8>)>,
    ) -> Result<Vec<Compiled>> {
        // The order in which the sources were named must not show in the cubin.
        fatbins.sort_by_key(|(purpose, _)| &sources[purpose.source].path);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (purpose, fatbin) in fatbins {
            let group = groups
                .entry((requests[purpose.source].module, purpose.compiler.1))
                .or_default();
            // A source that was named twice would define everything twice.
            if group.iter().all(|(_, other)| *other != fatbin) {
                group.push((purpose, fatbin));
            }
        }
        let (mut linkers, mut jobs) = (BTreeMap::new(), Vec::new());
        for ((module, target), group) in groups {
            let (first, _) = &group[0];
            let (nvcc, _) = &first.compiler;
            let linker = match linkers.entry(nvcc.path.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Linker::of(nvcc, &sources[first.source])?),
            };
            let positions = Vec::from_iter(group.iter().map(|(purpose, _)| purpose.source));
            let inputs =
                (group.into_iter()).map(|(purpose, fatbin)| (&sources[purpose.source], fatbin));
            jobs.push((positions, linker.job(module, target, inputs.collect())));
        }
        let linked = self
            .run(jobs)?
            .into_iter()
            .map(|(sources, bytes)| Compiled {
                sources,
                part: Part::Ordinary,
                bytes,
            });
        Ok(linked.collect())
    }

    /// Says which sources have symbols that an older nvcc has made from their absolute paths.
    fn warn_of_unstable_symbols(&mut self, sources: &[CudaSource], outputs: &[(Purpose, Vec<u8>)]) {
        let is_unstable = |(purpose, bytes): &&(Purpose, Vec<u8>)| {
            let has = |marker: &&str| memchr::memmem::find(bytes, marker.as_bytes()).is_some();
            !purpose.compiler.0.takes_seed
                && ["_GLOBAL__N__", "_INTERNAL_", "__nv_static_"]
                    .iter()
                    .any(has)
        };
        let names = outputs.iter().filter(is_unstable);
        let names = BTreeSet::from_iter(names.map(|(purpose, _)| &sources[purpose.source].path));
        if !names.is_empty() {
            self.warnings.push(format!(
                "this nvcc names anonymous and static things after the folder that it builds in, so \
                 {} will give another pack elsewhere; that of CUDA 12.9 or later does not",
                some_of(names.iter().map(|path| path.display()))
            ));
        }
    }
}

/// The cubins for a source that is linked into a module with the targets `of_module`.
///
/// A GPU loads only the module's most specific cubin. So beside its `own` targets, the source needs
/// every other that would take the place of one of them: `sm_86` beside `sm_80`, or `sm_90a` beside `sm_90`.
fn for_linking(own: &Targets, of_module: &BTreeSet<Sm>) -> Targets {
    let replaces = |target: &Sm, own: &Sm| {
        target.capability().major() == own.capability().major()
            && target.suffix >= own.suffix
            && (target.number == own.number
                || (target.number > own.number && own.suffix != Suffix::Arch))
    };
    let needed = (of_module.iter()).filter(|target| own.keys().any(|own| replaces(target, own)));
    let cubin = Wanted {
        cubin: true,
        ptx: false,
    };
    needed.map(|&target| (target, cubin)).collect()
}

/// The targets for a source's tile kernels. Older GPUs run none. A tile cubin is always for exactly
/// one GPU, so `9.0` and `9.0a` would give the same one.
fn for_tile_kernels(targets: &Targets) -> Targets {
    let mut tile_targets = Targets::new();
    for (sm, &wanted) in targets {
        let plain = Sm {
            suffix: Suffix::Plain,
            ..*sm
        };
        if sm.capability() >= nvidia::FIRST_WITH_TILE_IR {
            tile_targets.entry(plain).or_default().add(wanted);
        } else if wanted.ptx {
            let first = Sm::plain(nvidia::FIRST_WITH_TILE_IR);
            tile_targets.entry(first).or_default().ptx = true;
        }
    }
    tile_targets
}
