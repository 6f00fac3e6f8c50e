/* What a kernel compiled for the host calls in the library. Both C and C++ read this file. */
#pragma once

typedef struct {
  int thread, block, blocks;
  int cluster_rank;
  unsigned char *shared;
} ThreadPlace;

typedef enum { FORMAT_F16, FORMAT_BF16, FORMAT_TF32, FORMAT_F32 } MatrixFormat;
typedef enum { MFMA_16X16X16, MFMA_16X16X4, WMMA_REPEATED, WMMA_PACKED } AmdInstruction;

typedef struct {
  const ThreadPlace *(*place)(void);
  void (*sync_wave)(void);
  void (*sync_block)(void);
  void (*sync_cluster)(void);
  void (*yield)(void);
  void (*note_progress)(void); /* threads that yield are not in a deadlock */
  void *(*cluster_shared)(int rank);

  unsigned (*shuffle)(unsigned value, int lane);
  unsigned long long (*ballot)(int vote);

  float (*f16_to_float)(unsigned short bits);
  unsigned short (*float_to_f16)(float value);

  void (*copy_async)(void *shared, const void *global, int bytes, int present);
  void (*commit_copies)(void);
  void (*wait_copies)(int still_pending);

  void (*ldmatrix_x4)(int transposed, unsigned *registers, const void *row);
  /* `depth` is in units of 16 bytes. */
  void (*mma)(MatrixFormat format, int depth, float *d, const unsigned *a, const unsigned *b);
  void (*amd_product)(AmdInstruction instruction, MatrixFormat format, float *d, const unsigned *a,
                      const unsigned *b);
  void (*wgmma)(MatrixFormat format, int transposed, int width, float *d, unsigned long long a,
                unsigned long long b);
  void (*wgmma_from_registers)(int transposed, int width, float *d, const unsigned *a, unsigned long long b,
                               int is_first);
  void (*wgmma_commit)(void);
  void (*wgmma_wait)(int still_pending);
} Emulator;
