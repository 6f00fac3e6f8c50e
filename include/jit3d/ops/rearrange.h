/* Generated from the declaration of rearrange. Do not edit. */
#ifndef J3D_REARRANGE_DECLARATION_H
#define J3D_REARRANGE_DECLARATION_H

#include <jit3d/op.h>

typedef struct j3d_rearrange_problem {
  j3d_integer dtype;               /* f16, bf16, f32, i32 or i64 */
  j3d_integer out_dtype;           /* f16, bf16, f32, i32 or i64. Of `take` alone */
} j3d_rearrange_problem;

#define J3D_REARRANGE_REDUCE_SUM 0
#define J3D_REARRANGE_REDUCE_MAX 1
#define J3D_REARRANGE_REDUCE_ARGMAX 2
/* take: Picks rows and columns, and converts them. Integers are cut towards zero and saturate. */
typedef struct j3d_take_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 16777216 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer picked_rows;         /* extent, from 0 to 2147483647 */
  j3d_tensor row_indices;          /* in, optional: i32 [picked_rows, 1]. One that is no row gives zeros */
  j3d_integer picked_columns;      /* extent, from 0 to 16777216 */
  j3d_tensor column_indices;       /* in, optional: i32 [picked_columns]. Likewise */
  j3d_integer group;               /* from 1 to 16777216. Reduce each run of so many columns, which then count as one */
  j3d_tensor output;               /* out: out_dtype [row_indices ? picked_rows : rows, column_indices ? picked_columns : channels / group] */
  j3d_integer reduce;              /* sum, max or argmax. `argmax` is the place in the run of its first maximum */
} j3d_take_call;
#define J3D_TAKE_CALL_INIT \
  {{sizeof(j3d_take_call), "take", J3D_NONE}, 0, 0, J3D_NONE, 0, J3D_NONE, 0, J3D_NONE, 1, J3D_NONE, 0}

/* permute: Reorders the axes of each row, as NumPy's transpose does. */
typedef struct j3d_permute_call {
  j3d_call head;
  j3d_integers shape;              /* one number an axis, as in 3x3x3, each from 1 to 2147483647. Of a row */
  j3d_integers axes;               /* one number an axis, as in 3x3x3, each from 0 to 3 */
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_tensor input;                /* in: dtype [rows, 1 * shape] */
  j3d_tensor output;               /* out: dtype [rows, 1 * shape] */
} j3d_permute_call;
#define J3D_PERMUTE_CALL_INIT \
  {{sizeof(j3d_permute_call), "permute", J3D_NONE}, J3D_NONE, J3D_NONE, 0, J3D_NONE, J3D_NONE}

/* row_samples: The sample that each row belongs to, or the number of samples past the last. */
typedef struct j3d_row_samples_call {
  j3d_call head;
  j3d_integer rows;                /* from 0 to 268435456 */
  j3d_integer batch;               /* extent, from 0 to 2147483647 */
  j3d_tensor ends;                 /* in: dtype [batch]. The row after each sample's last */
  j3d_tensor samples;              /* out: i32 [rows] */
} j3d_row_samples_call;
#define J3D_ROW_SAMPLES_CALL_INIT \
  {{sizeof(j3d_row_samples_call), "row_samples", J3D_NONE}, 0, 0, J3D_NONE, J3D_NONE}

/* fit_rows: Copies rows to a tensor of a fixed capacity, and counts them, so that a graph can take any number. */
typedef struct j3d_fit_rows_call {
  j3d_call head;
  j3d_integer rows;                /* extent, from 0 to 2147483647 */
  j3d_integer channels;            /* extent, from 1 to 16777216 */
  j3d_tensor input;                /* in: dtype [rows, channels] */
  j3d_integer capacity;            /* from 0 to 2147483647 */
  j3d_tensor output;               /* out: dtype [capacity, channels] */
  j3d_tensor count;                /* out: i32. The rows in use */
  j3d_tensor uncapped_count;       /* out: i32. The rows that were given */
} j3d_fit_rows_call;
#define J3D_FIT_ROWS_CALL_INIT \
  {{sizeof(j3d_fit_rows_call), "fit_rows", J3D_NONE}, 0, 0, J3D_NONE, 0, J3D_NONE, J3D_NONE, J3D_NONE}

/* tally_rows: Keeps a record of row counts over many frames. It may be in mapped host memory. */
typedef struct j3d_tally_rows_call {
  j3d_call head;
  j3d_integer entries;             /* extent, from 0 to 65536 */
  j3d_tensor counts;               /* in: i32 [entries, 2]. The rows in use and those uncapped */
  j3d_tensor record;               /* in and out: i32 [entries, 3]. The last rows in use, the most that were wanted, and the most of those that did not fit */
} j3d_tally_rows_call;
#define J3D_TALLY_ROWS_CALL_INIT \
  {{sizeof(j3d_tally_rows_call), "tally_rows", J3D_NONE}, 0, J3D_NONE, J3D_NONE}

#endif
