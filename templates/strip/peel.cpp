#include "templates/strip/peel.h"

#include "templates/reflector.h"

namespace qrjit::templates {

constexpr int kRun = MatrixView::kRun;

PeeledRows::PeeledRows(const Team& team, const StripGeometry& geometry, const Strip& strip,
                       const MatrixView& a)
    : team_(team), geometry_(geometry), strip_(strip), row_(team.lane % 4) {
  const int columns = static_cast<int>(a.shape().columns);
  for (int group = 0; group < geometry.groups(); ++group) {
    const Value entry = a.at(min(row_, geometry.peeled - 1), min(column(group), columns - 1)).load();
    entries_.push_back(where((row_ < geometry.peeled) & (column(group) < columns), entry, 0));
  }
}

Value PeeledRows::column(int group) const {
  return strip_.index() * geometry_.width + strip_.column(group) + geometry_.peeled;
}

void PeeledRows::reflect(const ColumnExchange& exchange, const Values& scales, const MatrixView& h,
                         const Pointer& taus) const {
  Kernel& k = team_.k;
  const int peeled = geometry_.peeled;
  const Value speaks_for_the_rows = (team_.rank == 0) & (team_.warp == 0);
  std::vector<Variable> top;
  for (int group = 0; group < geometry_.groups(); ++group) top.emplace_back(entries_[group] * scales[group]);

  k.loop(0, peeled, 1, [&](const Value& j) {
    const Value tau = (taus + j).load();
    const Value v_top =
        where(row_ < peeled, unit_lower_run({h.at(min(row_, peeled - 1), j).load()}, row_ - j)[0], 0);
    const MatrixColumn below = h.without_first(peeled, 0).column(j, row_ * kRun);
    Values v;
    for (int slot = 0; slot < geometry_.slots; ++slot) {
      const Value tile = where(strip_.tile(slot) < 0, geometry_.row_tiles, strip_.tile(slot));
      const Values run = below.load_run(tile * kTileRows);
      v.insert(v.end(), run.begin(), run.end());
    }

    Values dots;
    for (int group = 0; group < geometry_.groups(); ++group) {
      Value dot = where(speaks_for_the_rows, v_top * *top[group], 0);
      for (int i = 0; i < std::ssize(v); ++i) dot = fma(v[i], *strip_.at(i / kRun, group, i % kRun), dot);
      dots.push_back(dot);
    }
    dots = exchange.sums(dots, peeled - j);

    for (int group = 0; group < geometry_.groups(); ++group) {
      const Value coefficient = -(tau * dots[group]);
      top[group].set(fma(coefficient, v_top, *top[group]));
      for (int i = 0; i < std::ssize(v); ++i) {
        const Variable& entry = strip_.at(i / kRun, group, i % kRun);
        entry.set(fma(coefficient, v[i], *entry));
      }
    }
  });

  const Values inverse_scales = strip_.inverse_scales();
  for (int group = 0; group < geometry_.groups(); ++group) {
    k.if_then(speaks_for_the_rows & (row_ < peeled) & (column(group) < static_cast<int>(h.shape().columns)),
              [&] { h.at(row_, column(group)).store(*top[group] * inverse_scales[group]); });
  }
}

}  // namespace qrjit::templates
