// The parts of the runtime that hold its id, which is known only after the rest has been compiled.

// The id that this runtime's stubs carry.
const char kernpack_id[8] = ID;

// The dynamic loader binds all uses of a "unique" symbol in a process to one definition, even across
// libraries that were opened with RTLD_LOCAL. So all copies of this runtime share this pointer.
__asm__(".pushsection .bss\n"
        ".balign 8\n"
        ".globl kernpack_" ID "_state\n"
        ".type kernpack_" ID "_state, %gnu_unique_object\n"
        ".size kernpack_" ID "_state, 8\n"
        "kernpack_" ID "_state: .zero 8\n"
        ".popsection");
extern void *state __asm__("kernpack_" ID "_state");

void **kernpack_state(void) { return &state; }
