// Checks sites and gives each the key to sort it by, a thread a site.
J3D_RANGE(DIMS, 3, 1, 4);

#include "sparse/keys.h"
#include "spconv/grid.cuh"

J3D_CONST(THREADS, 256);

J3D_KERNEL(sparse_make_keys, KeysArgs, THREADS, 0) {
  follow_previous_launch();
  const int number = int(global_thread_index(THREADS));
  const int in_first = rows_in_use(args.lists[0]), count = in_first + rows_in_use(args.lists[1]);
  if (number == 0) {
    *args.keyed.count = count;
    for (const SiteList &list : args.lists)
      check_row_count(args.fault, list.device_rows, list.capacity);
  }
  if (number >= count)
    return;
  const int row = number < in_first ? number : number - in_first;
  const Site site = load_site(args.lists[number >= in_first], row);
  const bool inside = check_inside(args.fault, args.grid, site, row);
  args.keyed.keys[number] = !inside ? args.stray_key : args.by_sample ? site.at[0] : cell_of(args.grid, site);
  args.keyed.rows[number] = inside ? number : ~number;
}
