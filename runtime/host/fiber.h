/* Stacks, and switching between them with nothing but a register save. */
#pragma once

#include "base/status.h"

typedef struct {
  void *stack_pointer;
  const void *stack; /* its lowest address */
  size_t stack_bytes;
  void *sanitizer_state;
} Fiber;

/* Stacks with a guard page each. They are kept between launches. */
typedef struct {
  char *memory;
  int count;
} Stacks;

j3d_status stacks_reserve(Stacks *stacks, int count);
void stacks_free(Stacks *stacks);

/* `entry` calls fiber_started first and fiber_finish last. */
void fiber_prepare(Fiber *fiber, const Stacks *stacks, int index, void (*entry)(void));
void fiber_started(Fiber *starter);
void fiber_switch(Fiber *from, Fiber *to);
_Noreturn void fiber_finish(Fiber *from, Fiber *to);
