// Gives each point its place along a Hilbert curve through its cloud, so that after a sort, points that are
// near in memory are near in space. `team` blocks share a cloud's rows, and each bounds the cloud for itself
// by the same few points. Only speed depends on how well that goes.
#include "fps/box.cuh"

J3D_CONST(THREADS, 1024);
J3D_CONST(WAVES, THREADS / WAVE);
J3D_CONST(SHARED_BYTES, WAVES * 6 * REAL_BYTES);
constexpr int PLACE_BITS = FPS_PLACE_BITS, AXIS_BITS = PLACE_BITS / 3;

// By Skilling's method: from the coarsest level down, turn and mirror the finer ones to suit the octant.
// Interleaved, the bits are then the Gray code of the place.
DEVICE u32 hilbert_place(u32 (&cell)[3]) {
  u32 place = 0;
#pragma unroll
  for (int level = AXIS_BITS - 1; level >= 0; level--) {
    const u32 finer = (1u << level) - 1;
#pragma unroll
    for (u32 &axis : cell) {
      const u32 bit = axis >> level & 1, swapped = bit ? 0 : (cell[0] ^ axis) & finer;
      axis ^= swapped;
      cell[0] ^= bit ? finer : swapped;
      place = place << 1 | ((place & 1) ^ bit);
    }
  }
  return place;
}

DEVICE float width_of(const Box &box) {
  float width = -1; // if it is empty
#pragma unroll
  for (int i = 0; i < 3; i++)
    width = max_number(width, float(box.high.at[i] - box.low.at[i]));
  return width;
}

// Each wave bounds a few points from all over the cloud. The box of median width leaves out far outliers,
// which would squeeze all the other points into one cell. Holds one barrier.
DEVICE Box typical_box(const Cloud &cloud, Box (&boxes)[WAVES]) {
  const int index = int(i64(lane_index() * WAVES + wave_index()) * cloud.rows.count / THREADS);
  const Point point = cloud.rows.count ? cloud.unvisited(index) : Point{};
  const Box own = box_of_wave(point.distance > 0 ? Box{point.head, point.head} : Box::empty());
  if (lane_index() == 0)
    boxes[wave_index()] = own;
  sync_block();
  const float width = width_of(boxes[lane_index() % WAVES]);
  int narrower = 0;
  for (int wave = 0; wave < WAVES; wave++) {
    const float other = wave_shuffle(width, wave);
    narrower += other < width || (other == width && wave < lane_index());
  }
  const int flat = popcount(wave_ballot(lane_index() < WAVES && width <= 0));
  return boxes[first_lane(wave_ballot(lane_index() < WAVES && narrower == (flat + WAVES - 1) / 2))];
}

// In a cube four times as wide as `box`, which has missed some points.
DEVICE u32 place_in(const Box &box, const Head &point) {
  constexpr float CELLS = 1 << AXIS_BITS;
  const float width = width_of(box);
  u32 cell[3];
#pragma unroll
  for (int i = 0; i < 3; i++) {
    const float along = (quick_divide(float(point.at[i] - box.low.at[i]), width) + 1.5f) * (CELLS / 4);
    cell[i] = u32(min_number(max_number(along, 0), CELLS - 1));
  }
  return hilbert_place(cell);
}

// The clouds would overlap, in the workspace too.
DEVICE void flag_falling_offsets(const RoundsArgs &args) {
  const FpsArgs &job = args.job;
  if (thread_index() == 0)
    *args.offsets_fall = 0;
  sync_block();
  for (int cloud = thread_index(); job.offsets && cloud < job.clouds; cloud += THREADS)
    if (max(0, job.offsets[cloud + 1]) < min(job.offsets[cloud], job.rows))
      atomic_store(args.offsets_fall, 1);
}

J3D_KERNEL(fps_curve, RoundsArgs, THREADS, SHARED_BYTES) {
  auto &boxes = shared_memory<Box[WAVES], SHARED_BYTES>();
  const FpsArgs &job = args.job;
  follow_previous_launch();
  fill_words<THREADS>(args.sort_counters, args.sort_counter_vectors, 0);
  fill_words<THREADS>(args.mailboxes, i64(block_count()) * FPS_MAILBOX_WORDS / 2, 0);
  if (block_index() == 0)
    flag_falling_offsets(args);

  const int number = block_index() / args.team;
  const Cloud cloud(job, number);
  const auto [first, count] = cloud.rows;
  const Box box = typical_box(cloud, boxes);

  // Rows that no cloud uses get the first or the last place, where a stable sort leaves them.
  const int begin = number ? first : 0,
            end = number + 1 < job.clouds ? rows_of(job, number + 1).first : job.rows;
  for (int row = begin + block_index() % args.team * THREADS + thread_index(); row < end;
       row += args.team * THREADS) {
    const u32 place = row < first           ? 0
                      : row < first + count ? place_in(box, cloud.head(row - first))
                                            : (1 << PLACE_BITS) - 1;
    args.places[row] = u32(number) << args.place_bits | place >> (PLACE_BITS - args.place_bits);
  }
}
