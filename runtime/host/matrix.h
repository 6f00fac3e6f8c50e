/* The emulated matrix instructions, for the Emulator's table. */
#pragma once

#include "templates/prelude/host/emulator.h"

void ldmatrix_x4(int transposed, unsigned *registers, const void *row);
void mma(MatrixFormat format, int depth, float *d, const unsigned *a, const unsigned *b);
void wgmma(MatrixFormat format, int transposed, int width, float *d, unsigned long long a,
           unsigned long long b);
void wgmma_from_registers(int transposed, int width, float *d, const unsigned *a, unsigned long long b,
                          int is_first);
void wgmma_commit(void);
void wgmma_wait(int still_pending);
void amd_product(AmdInstruction instruction, MatrixFormat format, float *d, const unsigned *a,
                 const unsigned *b);
