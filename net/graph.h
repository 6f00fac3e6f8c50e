/* A network at one setting of its sizes: the file's nodes, and the steps that run them. Each pass in
 * passes.h adds to it. A net has one graph at the file's sizes, and each instance builds its own. */
#pragma once

#include <jit3d/device.h>
#include <jit3d/net.h>

#include "net/safetensors.h"

enum { MAX_INPUTS = 16, MAX_OUTPUTS = 64, MAX_SIZES = 256, MAX_NODES = 8192, MAX_ROWS = 1 << 28 };

/* The streams of a frame. Maps depend on coordinates alone, so they are built beside the layers: those that
 * make new sites in one chain, and the others, with all sorting, beside that. */
enum { MAIN_LANE, SITES_LANE, LINKS_LANE, LANES };

typedef struct Node Node;
typedef struct Step Step;

typedef struct {
  const char *name;
  bool is_count;
  int64_t value, expected;
  int64_t limit; /* the model's own, past which it drops rows; or 0 */
  bool is_of_inputs;
  Node *writer;          /* or else of this node */
  Step *step;            /* the first to write rows that it counts */
  int64_t rows, refused; /* in the last frame, and the most rows of inputs that were turned away */
} Size;

/* On the device, each size has this pair. */
enum { ROWS_IN_USE, ROWS_UNCAPPED, COUNTERS };

typedef enum { TENSOR_VALUE, HANDLE_VALUE, BUFFER_VALUE } ValueKind;

/* What a constant is made from when the weights are uploaded. */
typedef struct Recipe {
  const Weight *weight;
  const json_t *indices;
  const Weight *scale, *bias;   /* with neither of the above: an affine map, each part optional, */
  const struct Recipe *earlier; /* after this one */
} Recipe;

typedef struct Value {
  struct Value *next;
  const char *name;
  ValueKind kind;
  j3d_dtype dtype; /* 0 until it is inferred */
  int rank;
  int64_t shape[J3D_MAX_RANK];
  Size *count;          /* of its first axis, or of a map's outputs; NULL if they are fixed */
  Size *input_count;    /* of a map */
  const Recipe *recipe; /* of a constant */

  struct Value *original; /* that a merged node's result stands for */
  Node *writer, *reader;  /* the latter is the last */
  int readers;            /* being an output counts as one */
  Step *step;             /* that writes it */

  /* Its memory is its parent's, from `offset`; or is outside the arena; or is its own. */
  struct Value *parent;
  bool is_slice; /* some of the parent's columns */
  bool must_be_dense, is_external;
  size_t offset, bytes;
  char *data; /* if it has no parent */
  j3d_handle *handle;

  /* In each lane: the first and the last step that touches its memory, and the last that wrote to it. */
  Step *first[LANES], *last[LANES], *written[LANES];
  int layers[2]; /* of a map: its convolutions, and its inverse ones */
} Value;

typedef struct Port {
  struct Port *next;
  const char *argument;
  Value *value;
  bool is_output;
  bool as_matrix; /* the operator sees it with two axes */
  int index;      /* among a declared operator's arguments */
  int64_t strides[2];
} Port;

typedef struct Declared Declared;

struct Node {
  Node *next, *previous;
  const char *name, *op;
  json_t *with; /* its own */
  Port *ports;
  const Declared *declared; /* NULL for a node on rows or shapes */
  int64_t rows_each;        /* of its matrices, for each row of a count that it names; 0 stands for 1 */
  bool is_live, is_folded;
  Step *completed; /* the step that this node is the last part of */
};

struct Step {
  Step *next;
  Node call; /* of a declared operator */
  char folded[64];
  j3d_problem problem;
  bool takes_input; /* so it runs before the graph */

  int lane, place;     /* from 1, in its lane */
  int finished[LANES]; /* the steps of each lane that are known to be done when it starts */
  Step *waits[LANES];
  bool is_awaited;

  Value *workspace;
  j3d_value *arguments;
  j3d_event done;
};

typedef struct {
  const char *name;
  Value *value;
  Step *step; /* that takes an input in */
} Terminal;

typedef struct Block Block;

typedef struct {
  Block *blocks;
  json_t *kept; /* the JSON that it owns */
  Declared *operators;

  Size sizes[MAX_SIZES];
  Terminal inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
  int size_count, input_count, output_count, node_count, step_count;
  Node *nodes, *last_node;
  Step *steps, *last_step;
  Value *values, *last_value;
  Value *counters, *tallies; /* [size][COUNTERS], and the host's record of them */
} Graph;

/* A graph starts zeroed. Its memory and the JSON that it keeps last until it is closed. */
void graph_close(Graph *graph);
j3d_status graph_allocate(Graph *graph, size_t bytes, void *pointer);
#define GRAPH_NEW(graph, pointer) graph_allocate(graph, sizeof **(pointer), (void *)(pointer))
/* Takes the reference, which is NULL if memory ran out. */
j3d_status graph_keep(Graph *graph, json_t *json, json_t **kept);

j3d_status graph_add_value(Graph *graph, Value value, Value **added);
/* The same memory in another shape, or one of a size's counters. */
j3d_status graph_add_view(Graph *graph, Value *parent, int rank, const int64_t *shape, Value **view);
j3d_status graph_add_counter(Graph *graph, const Size *size, int counter, Value **view);
j3d_status graph_add_port(Graph *graph, Node *node, Port port);
void graph_append_step(Graph *graph, Step *step);

/* The size that a string names, if it is a row count. */
Size *graph_find_count(Graph *graph, const json_t *name);

/* A JSON integer, a flag, or an expression over the parameters. */
j3d_status graph_evaluate(const Graph *graph, const json_t *given, int64_t *value);

/* Each is NULL if the node lacks it. */
Port *node_port(const Node *node, const char *argument);
Value *node_value(const Node *node, const char *argument);
Value *node_handle(const Node *node, bool is_output);

/* Sets a scalar. Takes the reference, which is NULL if memory ran out. */
j3d_status node_set(Node *node, const char *key, json_t *value);

/* As a matrix: a vector is a column, and otherwise the last axis has the columns. */
int64_t value_columns(const Value *value);
int64_t value_rows(const Value *value);
size_t value_bytes(const Value *value);
Value *value_root(Value *value);

/* Fails if it is empty or too large. */
j3d_status value_check_shape(const Value *value);

/* "f16 [voxels, 64]" */
const char *value_format(const Value *value, char text[256]);
#define VALUE_TEXT(value) value_format(value, (char[256]){0})

static inline bool is_float(j3d_dtype dtype) {
  return dtype == J3D_F16 || dtype == J3D_BF16 || dtype == J3D_F32;
}

/* "" if the key is absent or no string. */
static inline const char *string_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

/* Whether the text is one of the words, which have spaces between. */
bool is_among(const char *text, const char *words);
static inline bool is_convolution(const Node *node) { return is_among(node->op, "conv conv_grouped"); }
j3d_status check_keys(json_t *object, const char *known);

#define TRY_IN(call, ...)                                                                                    \
  do {                                                                                                       \
    const j3d_status tried = (call);                                                                         \
    if (tried != J3D_OK)                                                                                     \
      return FAIL_IN(tried, __VA_ARGS__);                                                                    \
  } while (0)
#define TRY_IN_NODE(call, node) TRY_IN(call, "node '%s' (%s)", (node)->name, (node)->op)
