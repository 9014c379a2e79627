# make -f tests/toolkit/packed/Makefile -C OUT CUDA=TOOLKIT KERNPACK=COMMAND [objects | probes | ways]
#
# `probes` are for the tests without a GPU, and `ways` for tests/gpu/link-compare. Each is built six
# times, in OUT/{static,shared}/{ordinary,linked,slimmed}: as it is, by `kernpack link`, and by
# `kernpack slim --pack`. OUT can be moved. `ways` needs patchelf on PATH.

VPATH := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
ROOT := $(firstword $(wildcard $(CUDA)/targets/*) $(CUDA))
CUDART := $(firstword $(wildcard $(ROOT)/lib/libcudart.so.??))

# The tests unload their libraries, which glibc refuses for a library that has GNU "unique" symbols.
# They compare fatbin entries byte for byte, so those are not compressed.
NVCC := $(CUDA)/bin/nvcc -O1 --no-compress -Xcompiler -fPIC,-fno-gnu-unique -I$(ROOT)/include -L$(ROOT)/lib
CXXFLAGS := -std=c++17 -O1 -fPIC -fno-gnu-unique -Wno-deprecated-declarations -I$(ROOT)/include
SM_80_AND_PTX := -gencode 'arch=compute_80,code=[sm_80,compute_80]'
ARCHS := $(SM_80_AND_PTX) -gencode arch=compute_90,code=sm_90
# CUDA 13 gives each unit its own copy of a template kernel, unless it is told otherwise.
SHARE_TEMPLATES := $(if $(filter %.13,$(CUDART)),-static-global-template-stub=false)

CUDARTS := static shared
everywhere = $(foreach cudart,$(CUDARTS),$(foreach way,ordinary linked slimmed,$(addprefix $(cudart)/$(way)/,$(1))))
ways: host $(call everywhere,ways ways-stripped ways-patched libways.so libother.so fallback misfit libbench.so) \
	$(foreach way,ordinary linked slimmed,shared/$(way)/visitor)
probes: libcuda.so.1 $(call everywhere,probe libprobe.so)
objects: main.o ways.o managed.o twice_1.o bench.o misfit.o old_kernel.o old_function.o fallback_link.o libparts.a
.PHONY: ways probes objects
.SECONDARY:
.DELETE_ON_ERROR:

%.o: %.cpp ways.h; $(CXX) $(CXXFLAGS) -c $< -o $@
%.o: %.cu ways.h; $(NVCC) $(ARCHS) -c $< -o $@
calls_per_thread.o: calls.cpp ways.h; $(CXX) $(CXXFLAGS) -DCUDA_API_PER_THREAD_DEFAULT_STREAM -c $< -o $@
twice_%.o: twice.cu ways.h; $(NVCC) $(ARCHS) $(SHARE_TEMPLATES) -DCOPY=$* -c $< -o $@
never_%.o: unused.cu; $(NVCC) $(ARCHS) -DNAME=never_$* -c $< -o $@
misfit.o: unit.cu ways.h; $(NVCC) -gencode arch=compute_75,code=sm_75 -include $(VPATH)ballast.h -c $< -o $@
rdc_%.o: rdc_%.cu ways.h; $(NVCC) $(ARCHS) -DWITH_CHILD -dc $< -o $@
old_%.o: rdc_%.cu ways.h; $(NVCC) $(SM_80_AND_PTX) -include $(VPATH)ballast.h -dc $< -o $@
device_link.o: rdc_kernel.o rdc_function.o; $(NVCC) $(ARCHS) -dlink $^ -o $@
fallback_link.o: old_kernel.o old_function.o; $(NVCC) $(SM_80_AND_PTX) -dlink $^ -o $@
libparts.a: rdc_function.o never_linked.o; $(AR) rcs $@ $^
units.rsp: unit.o; yes unit.o | head -120 >$@
host: host.c; $(CC) $< -Wl,--no-as-needed -lstdc++ -ldl -o $@
libcuda.so.1: driver.c; $(CC) -Wall -O2 -shared -fPIC -Wl,-soname,$@ $< -o $@
$(notdir $(CUDART)):; cp $(CUDART) $@

static/%: LIBS = -L$(ROOT)/lib -lcudadevrt -lcudart_static -lrt -lpthread -ldl
shared/%: LIBS = -L$(ROOT)/lib -lcudadevrt $(notdir $(CUDART)) -lpthread -ldl '-Wl,-rpath,$$ORIGIN/../..'
static/linked/% shared/linked/%: LAUNCHER = $(KERNPACK) link --
LINK = mkdir -p $(@D) && $(LAUNCHER) $(CXX) -Wl,--as-needed -o $@ $(filter %.o,$^)
TOOLS := $(notdir $(CUDART)) $(KERNPACK)

SLIM = $(KERNPACK) slim --pack $< -o $(@D)/ | grep -q ' packed$$'
static/slimmed/%: static/ordinary/%; $(SLIM)
shared/slimmed/%: shared/ordinary/%; $(SLIM)

PROBE := never_launched.o ballast.o probe.o
WAYS := ways.o lifetime.o calls.o calls_per_thread.o managed.o thrust.o twice_1.o twice_2.o \
	never_launched.o rdc_kernel.o device_link.o units.rsp libparts.a

define LINKS
$(1)/probe: $$(PROBE) $$(TOOLS); $$(LINK) -Wl,--wrap=__cudaRegisterFatBinary $$(LIBS)
$(1)/libprobe.so: $$(PROBE) $$(TOOLS); $$(LINK) -shared -Wl,--wrap=__cudaRegisterFatBinary $$(LIBS)
$(1)/ways: main.o $$(WAYS) reset.o $$(TOOLS); $$(LINK) @units.rsp -L. -lparts $$(LIBS)
$(1)/libways.so: $$(WAYS) $$(TOOLS); $$(LINK) -shared @units.rsp libparts.a $$(LIBS)
$(1)/libother.so: ways.o managed.o lifetime.o $$(TOOLS); $$(LINK) -shared $$(LIBS)
$(1)/fallback: main.o ways.o old_kernel.o old_function.o fallback_link.o $$(TOOLS); $$(LINK) $$(LIBS)
$(1)/misfit: main.o ways.o calls.o misfit.o $$(TOOLS); $$(LINK) $$(LIBS)
$(1)/libbench.so: bench.o $$(TOOLS); $$(LINK) -shared $$(LIBS)
endef
$(foreach cudart,$(CUDARTS),$(foreach way,ordinary linked,$(eval $(call LINKS,$(cudart)/$(way)))))

# These two follow packing, whichever way that was done.
define CHANGED
$(1)/ways-stripped: $(1)/ways; strip -o $$@ $$<
$(1)/ways-patched: $(1)/ways-stripped
	patchelf --set-rpath '$$$$ORIGIN:$$$$ORIGIN/../..:/a/folder/with/a/name/so/long/that/the/tables/have/to/move' --output $$@ $$<
	chmod +x $$@
$(1)/visitor: main.o visitor.o $(1)/libways.so
	$$(CXX) main.o visitor.o -L$$(@D) -lways '-Wl,-rpath,$$$$ORIGIN' $$(LIBS) -o $$@
endef
$(foreach cudart,$(CUDARTS),$(foreach way,ordinary linked slimmed,$(eval $(call CHANGED,$(cudart)/$(way)))))
