/* Checking the caller's grid and coordinates. */
#pragma once

#include "ops/common/buffers.h"
#include "templates/spconv/grid.h"

enum { MAX_SITES = 1 << 28 };

j3d_status check_site_capacity(const char *name, int64_t capacity);

/* Fails unless every extent is positive and there are fewer than 2^63 cells. */
j3d_status grid_make(int dims, int32_t batch, const int32_t *shape, Grid *grid);
int64_t grid_cells(const Grid *grid);

/* `coords` must be i32 [up to MAX_SITES, 1 + dims]. */
j3d_status site_list_make(const char *name, const j3d_tensor *coords, int dims, SiteList *sites);
