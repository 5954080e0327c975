// A report as one page.
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "sim/plot.h"
#include "sim/tables.h"

namespace hicain::sim {
namespace {

constexpr size_t kMostRows = 100;
constexpr size_t kMostCompletionPoints = 400;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --line: #d8dde3; --panel: #f3f5f8; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e4e8ec; --faint: #9aa5b1; --line: #343c46; --panel: #1e242b; }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page);
       max-width: 1180px; margin: 0 auto; padding: 24px 16px; }
h1 { font-size: 24px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 28px 0 6px; }
h1 + p { color: var(--faint); margin: 2px 0 16px; }
.verdict { background: var(--panel); border-left: 4px solid #d1383d; padding: 10px 14px; }
.finished { border-color: #2e9e5b; }
dl { display: flex; flex-wrap: wrap; gap: 8px 36px; margin: 18px 0 24px; }
dt { color: var(--faint); font-size: 13px; }
dd { margin: 0; font-size: 20px; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(460px, 100%), 1fr)); gap: 22px 28px; }
figure { margin: 0; }
figcaption { font-weight: 600; }
figcaption span, figure p, figure ul { color: var(--faint); font-size: 13px; font-weight: 400; }
figure p, figure ul { display: flex; flex-wrap: wrap; gap: 0 14px; list-style: none; margin: 0; padding: 0 0 0 8%; }
figure li::before { content: ""; display: inline-block; width: 14px; height: 3px; margin: 0 5px 3px 0; background: var(--c); }
svg text { fill: var(--faint); font-size: 11px; }
svg rect { fill: var(--panel); }
.grid { stroke: var(--line); }
polyline { fill: none; stroke: var(--c); stroke-width: 1.4; stroke-linejoin: round; }
polyline:hover { stroke-width: 3.5; }
.c0 { --c: #2f78d0; } .c1 { --c: #e8801a; } .c2 { --c: #2e9e5b; } .c3 { --c: #d1383d; } .c4 { --c: #8f63c9; }
.c5 { --c: #1ba9b8; } .c6 { --c: #d864ad; } .c7 { --c: #a5a317; } .c8 { --c: #9a6a4f; } .c9 { --c: #7f8994; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 10px; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap; }
th { color: var(--faint); font-weight: 600; }
.text { text-align: left; }
</style>
)";

class Plots {
 public:
  explicit Plots(const Report& report) : report_(report), history_(report.history) {}

  std::string draw_all() {
    const size_t shown = history_.flow_gbps.size();
    add(shown == report_.flows.size()
            ? "Throughput of each flow"
            : fmt::format("Throughput of {} of the {} flows", shown, report_.flows.size()),
        "Gb/s of payload", history_.flow_gbps);
    if (report_.traffic.size() < report_.flows.size())
      add("Total throughput", "Gb/s of payload", history_.traffic_gbps);
    double deepest = 0;
    for (const Series& queue : history_.queue_bytes)
      deepest = std::max(deepest, std::ranges::max(queue.values));
    const bool megabytes = deepest >= 2e6;
    add("Deepest queues", megabytes ? "MB" : "KB", history_.queue_bytes, megabytes ? 1e-6 : 1e-3);
    add_events("Pause frames", history_.pauses);
    add_events("ECN marks", history_.marks);
    add_events("Drops", history_.drops);
    add_completions();
    return html_;
  }

 private:
  void add(const std::string& title, const std::string& unit, const std::vector<Series>& all,
           double scale = 1) {
    if (all.empty()) return;
    Plot plot{.title = title, .unit = unit, .span = report_.time, .shaded = report_.warmup};
    for (const Series& series : all) {
      Curve& curve = plot.curves.emplace_back(Curve{.name = series.name});
      Duration middle = history_.interval / 2;
      for (const double value : series.values) {
        curve.points.push_back({std::exchange(middle, middle + history_.interval), value * scale});
      }
    }
    html_ += draw(plot);
  }

  void add_events(const std::string& title, const std::vector<double>& counts) {
    if (std::ranges::all_of(counts, [](double count) { return count == 0; })) return;
    add(title, "in each " + show_time(history_.interval), {{"all switches", counts}});
  }

  void add_completions() {
    std::vector<Duration> times;
    for (const FlowReport& flow : report_.flows) {
      if (flow.completion_time) times.push_back(*flow.completion_time);
    }
    if (times.size() < 2) return;
    std::ranges::sort(times);
    Curve curve{.name = "all flows", .points = {{}}};
    const size_t points = std::min(times.size(), kMostCompletionPoints);
    for (size_t point = 1; point <= points; ++point) {
      const size_t done = point * times.size() / points;
      curve.points.push_back({times[done - 1], curve.points.back().value});
      curve.points.push_back(
          {times[done - 1], 100 * static_cast<double>(done) / static_cast<double>(report_.flows.size())});
    }
    html_ += draw({.title = "Completion times",
                   .unit = "% of flows that took no longer",
                   .curves = {curve},
                   .span = times.back()});
  }

  const Report& report_;
  const History& history_;
  std::string html_;
};

std::string html_of(const Table& table) {
  std::string html = fmt::format("<h2>{}</h2>\n<section><table>\n", escape_html(table.title));
  for (const Row& row : table.rows) {
    html += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == &table.rows.front() ? "th" : "td",
                          column < table.text_columns ? R"( class="text")" : "", escape_html(row[column]));
    }
    html += "</tr>\n";
  }
  return html + "</table></section>\n";
}

}  // namespace

std::string to_html(const Report& report, bool all_rows) {
  std::string html(kHead);
  html += fmt::format("<title>{0} - hicain sim</title>\n</head>\n<body>\n<h1>{0}</h1>\n<p>{1}</p>\n",
                      escape_html(report.title), escape_html(summary_of(report)));
  html +=
      fmt::format("<p class=\"verdict {}\">{}</p>\n", name_of(report.outcome), escape_html(report.verdict));
  for (const std::string& note : report.notes) html += fmt::format("<p>{}</p>\n", escape_html(note));
  html += "<dl>";
  for (const auto& [name, count] : totals_of(report)) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, count);
  }
  html += "</dl>\n<div class=\"plots\">\n" + Plots(report).draw_all() + "</div>\n";
  for (const Table& table : tables_of(report, all_rows ? SIZE_MAX : kMostRows)) html += html_of(table);
  return html + "</body>\n</html>\n";
}

}  // namespace hicain::sim
