// The records of the tree that tree.h describes.
#pragma once

#include "points/clouds.cuh"
#include "points/position.cuh"
#include "points/tree.h"

constexpr int NO_ROW = 0x7fffffff;

struct alignas(16) TreePoint {
  Position at; // all NaN if the caller's was not finite
  int row;
};

// Of the finite points below it. With none, `low` is above `high`.
struct alignas(16) TreeNode {
  Position low;
  int lowest_row;
  Position high;
  int unused;
};

static_assert(sizeof(TreePoint) == TREE_POINT_BYTES && sizeof(TreeNode) == TREE_NODE_BYTES);

DEVICE TreePoint *points_of(const Tree &tree) { return static_cast<TreePoint *>(tree.points); }

DEVICE TreeNode *nodes_of(const Tree &tree, int level) {
  return static_cast<TreeNode *>(tree.nodes) + tree.first_nodes[level];
}
