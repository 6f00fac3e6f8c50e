#include "runtime/host/fiber.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/host/sanitizer.h"

#if SANITIZED
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(...)  // NOLINT(bugprone-reserved-identifier)
#define __sanitizer_finish_switch_fiber(...) // NOLINT(bugprone-reserved-identifier)
#define ASAN_UNPOISON_MEMORY_REGION(...)
#endif

enum { GUARD_BYTES = 64 << 10, STACK_BYTES = 128 << 10, SLOT_BYTES = GUARD_BYTES + STACK_BYTES };

/* Pushes the callee-saved registers, trades stack pointers, and pops the other fiber's. */
void switch_stacks(void **save, void *restore);

#if defined(__x86_64__)
/* Six registers, the return address, and a word that aligns the stack as a call would. */
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n.globl switch_stacks\n.hidden switch_stacks\n.type switch_stacks, @function\n"
        "switch_stacks:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  pop %rax; jmp *%rax\n"
        ".popsection\n");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
__asm__(
    ".pushsection .text\n.balign 4\n.globl switch_stacks\n.hidden switch_stacks\n"
    ".type switch_stacks, %function\n"
    "switch_stacks:\n"
    "  sub sp, sp, #160\n"
    "  stp x19, x20, [sp]; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]\n"
    "  stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]\n"
    "  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
    "  mov x9, sp; str x9, [x0]; mov sp, x1\n"
    "  ldp x19, x20, [sp]; ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]\n"
    "  ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]\n"
    "  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
    "  add sp, sp, #160\n"
    "  ret\n"
    ".popsection\n");
#else
#error "the host backend switches fibers on x86-64 and aarch64 only"
#endif

j3d_status stacks_reserve(Stacks *stacks, int count) {
  if (count <= stacks->count)
    return J3D_OK;
  stacks_free(stacks);
  char *memory =
      mmap(NULL, (size_t)count * SLOT_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  int error = memory == MAP_FAILED ? errno : 0;
  if (!error)
    *stacks = (Stacks){memory, count};
  for (int i = 0; !error && i < count; i++)
    if (mprotect(memory + (size_t)i * SLOT_BYTES + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) != 0)
      error = errno;
  if (!error)
    return J3D_OK;
  stacks_free(stacks);
  return FAIL(J3D_ERROR_MEMORY, "cannot map stacks for %d emulated threads: %s", count, strerror(error));
}

void stacks_free(Stacks *stacks) {
  if (stacks->memory) {
    ASAN_UNPOISON_MEMORY_REGION(stacks->memory, (size_t)stacks->count * SLOT_BYTES);
    munmap(stacks->memory, (size_t)stacks->count * SLOT_BYTES);
  }
  *stacks = (Stacks){0};
}

void fiber_prepare(Fiber *fiber, const Stacks *stacks, int index, void (*entry)(void)) {
  char *stack = stacks->memory + (size_t)index * SLOT_BYTES + GUARD_BYTES;
  ASAN_UNPOISON_MEMORY_REGION(stack, STACK_BYTES); /* the last fiber here never unwound its frames */
  /* Staggered, or the tops of all stacks would compete for the same cache sets. */
  void **frame = (void **)(stack + STACK_BYTES - (size_t)(index % 64) * 448) - FRAME_WORDS;
  memset(frame, 0, FRAME_WORDS * sizeof *frame);
  memcpy(&frame[RETURN_WORD], &entry, sizeof entry);
  *fiber = (Fiber){.stack_pointer = frame, .stack = stack, .stack_bytes = STACK_BYTES};
}

void fiber_started(Fiber *starter) {
  (void)starter;
  __sanitizer_finish_switch_fiber(NULL, &starter->stack, &starter->stack_bytes);
}

void fiber_switch(Fiber *from, Fiber *to) {
  __sanitizer_start_switch_fiber(&from->sanitizer_state, to->stack, to->stack_bytes);
  switch_stacks(&from->stack_pointer, to->stack_pointer);
  __sanitizer_finish_switch_fiber(from->sanitizer_state, NULL, NULL);
}

void fiber_finish(Fiber *from, Fiber *to) {
  __sanitizer_start_switch_fiber(NULL, to->stack, to->stack_bytes);
  switch_stacks(&from->stack_pointer, to->stack_pointer);
  __builtin_unreachable();
}
