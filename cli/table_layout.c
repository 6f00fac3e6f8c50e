#include "cli/table_layout.h"

#include <ctype.h>
#include <string.h>

int64_t comment_mark_bytes(Word line) {
  const Word text = word_trimmed(line);
  const int64_t mark =
      word_starts_with(text, "//") ? 2 : word_starts_with(text, "#") || word_starts_with(text, "%");
  return mark ? text.start - line.start + mark : 0;
}

bool is_count_line(Word line, int64_t *count) {
  double value;
  while (line.length && strchr(SEPARATORS, line.start[line.length - 1]))
    line.length--;
  line = word_trimmed(line);
  if (memchr(line.start, '.', line.length) || !word_to_number(line, '.', &value) || !is_count(value))
    return false;
  *count = (int64_t)value;
  return true;
}

static bool is_empty(Word line) {
  while (line.length && strchr(SEPARATORS "\"", *line.start))
    line = word_after(line, 1);
  return !line.length;
}

static bool is_mostly_numbers(Word line) {
  Cells cells;
  cells_split(line, likeliest_separator(line), &cells);
  const Census census = cells_census(&cells);
  return census.numbers >= 2 && census.numbers > census.words;
}

/* Also true of numbers that cannot be read, which must not pass for a title. */
static bool begins_with_number(Word line) {
  while (line.length && !isalnum((unsigned char)*line.start))
    line = word_after(line, 1);
  return line.length && isdigit((unsigned char)*line.start);
}

/* ---- The header ---- */

/* "x (m)" and "x[mm]" are x. */
static Word without_unit(Word name) {
  int64_t length = 0;
  while (length < name.length && name.start[length] != '(' && name.start[length] != '[')
    length++;
  return word_trimmed((Word){name.start, length});
}

/* The axis's column, or -1. Its own letter comes before the names that surveyors and ParaView use. */
static int find_axis(const Cells *names, int axis) {
  static const char *const SPELLINGS[][3] = {{"x", "y", "z"},
                                             {"easting", "northing", "elevation"},
                                             {"points:0", "points:1", "points:2"},
                                             {"points_0", "points_1", "points_2"}};
  for (int spelling = 0; spelling < COUNT_OF(SPELLINGS); spelling++)
    for (int i = 0; i < names->filled; i++)
      if (word_is_in_any_case(without_unit(names->at[i]), SPELLINGS[spelling][axis]))
        return i;
  return -1;
}

static int count_axes(const Cells *names) {
  return (find_axis(names, 0) >= 0) + (find_axis(names, 1) >= 0) + (find_axis(names, 2) >= 0);
}

/* Changes `layout` only if the line names all three axes. It may be a comment, as NumPy and CloudCompare
 * write it, and then may have a label: "# columns: x y z". */
static bool parse_header(Word line, int64_t number, TableLayout *layout) {
  Word text = word_after(line, comment_mark_bytes(line)), rest = text;
  const Word label = take_word(&rest);
  if (comment_mark_bytes(line) && label.length && label.start[label.length - 1] == ':')
    text = rest;
  Cells names;
  for (const char *separator = ";,\t| "; *separator; separator++) { /* names may hold spaces */
    cells_split(text, *separator, &names);
    if (count_axes(&names) == 3) {
      *layout = (TableLayout){.separator = *separator,
                              .header_line = number,
                              .model_line = number,
                              .least_cells = names.filled,
                              .columns = names.filled,
                              .axes = {find_axis(&names, 0), find_axis(&names, 1), find_axis(&names, 2)},
                              .names = names};
      return true;
    }
  }
  return false;
}

/* The last header before the rows, as a title may mention x, y and z too. Moves `lines` past it. */
static void take_header(Lines *lines, TableLayout *layout) {
  Lines ahead = *lines;
  for (Word line; take_line(&ahead, &line);) {
    const bool is_comment = comment_mark_bytes(line);
    if (!is_comment && is_mostly_numbers(line))
      return;
    if (parse_header(line, ahead.line, layout))
      *lines = ahead;
    else if (layout->header_line && !is_comment && !is_empty(line))
      return;
  }
}

/* ---- Without one ---- */

/* Unlike "NA NA NA" or "x 2 z", which may be a row. */
static bool is_three_words(const Cells *cells) {
  const Word *at = cells->at;
  return cells->filled == 3 && cells_census(cells).words == 3 &&
         (at[0].length != at[1].length || memcmp(at[0].start, at[1].start, at[0].length) != 0);
}

/* A line as wide as the rows, just above them, may be a header whose names are not known, and then the first
 * three columns need not be the axes. */
static bool check_title(const Lines *place, Word title, const TableLayout *layout) {
  Cells cells;
  cells_split(title, layout->separator, &cells);
  const bool fits_rows =
      cells.filled == layout->least_cells && !(layout->separator == ' ' && is_three_words(&cells));
  return (!fits_rows && !count_axes(&cells)) ||
         FAILED_AT_LINE(place,
                        "'%.*s' does not name the columns x, y and z; rename them, or if it is a title put # "
                        "in front",
                        WORD(title));
}

/* Moves `lines` past the titles, and returns the last of them. */
static Word take_titles(Lines *lines, Lines *place) {
  Lines ahead = *lines;
  Word title = word_of("");
  for (Word line; take_line(&ahead, &line);) {
    if (comment_mark_bytes(line) || is_empty(line))
      continue;
    if (begins_with_number(line) || is_mostly_numbers(line))
      break;
    title = line;
    *lines = *place = ahead;
  }
  return title;
}

/* ---- Either ---- */

static bool find_first_row(Lines *lines, Word *row) {
  int64_t count;
  while (take_line(lines, row))
    if (!comment_mark_bytes(*row) && !is_empty(*row) && !is_count_line(*row, &count))
      return true;
  return false;
}

/* Rows may be separated otherwise than their header, as when numpy.savetxt is given both. */
static void split_first_row(Word row, TableLayout *layout, Cells *cells) {
  if (layout->header_line && layout->separator != ' ') {
    cells_split(row, layout->separator, cells);
    if (cells->count >= 3)
      return;
  }
  layout->separator = likeliest_separator(row);
  cells_split(row, layout->separator, cells);
}

/* "x (m) y (m) z (m)" or "Points as x y z": more words than columns, but no doubt about three columns. */
static bool header_is_prose(const TableLayout *layout, char header_separator, const Cells *row) {
  return header_separator == ' ' && row->count == 3 && layout->axes[0] < layout->axes[1] &&
         layout->axes[1] < layout->axes[2] && layout->columns > 3;
}

bool table_find_layout(Lines *lines, TableLayout *layout) {
  *layout = (TableLayout){.separator = ' ', .least_cells = 3, .columns = 3, .axes = {0, 1, 2}};
  take_header(lines, layout);
  Lines title_place = *lines;
  const Word title = layout->header_line ? word_of("") : take_titles(lines, &title_place);
  Lines ahead = *lines;
  Word row;
  if (!find_first_row(&ahead, &row))
    return !title.length || FAILED("%s has text, but no rows of numbers", lines->name);

  Cells cells;
  const char header_separator = layout->separator;
  split_first_row(row, layout, &cells);
  if (layout->header_line && !header_is_prose(layout, header_separator, &cells))
    return true;
  if (cells.filled < 3)
    return FAILED_AT_LINE(
        &ahead, "'%.*s' is not a point, which needs x, y and z; if it is a title, put # in front", WORD(row));
  *layout = (TableLayout){.separator = layout->separator,
                          .model_line = ahead.line,
                          .least_cells = cells.filled,
                          .columns = cells.count,
                          .axes = {0, 1, 2}};
  return check_title(&title_place, title, layout);
}
