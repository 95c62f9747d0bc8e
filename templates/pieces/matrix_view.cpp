#include "templates/pieces/matrix_view.h"

namespace qrjit::templates {

namespace {

Value narrowed(const Value& size) {
  return size.is_literal() ? Value(static_cast<int>(std::get<int64_t>(size.literal()))) : size;
}

}  // namespace

MatrixShape matrix_shape(const Value& rows, const Value& columns, Scalar scalar, const Storage& storage) {
  return {narrowed(rows), narrowed(columns), value_type(scalar), storage.order,
          storage.batch_stride == kByTable};
}

char storage_letter(const Storage& storage) {
  const char* letters = storage.batch_stride == kByTable ? "RC" : "rc";
  return letters[storage.order == Order::kRowMajor ? 0 : 1];
}

BatchPointer::BatchPointer(Kernel& k, const std::string& name, Type element, bool by_table)
    : starts_(Signature(k).vectors(name, element, {}, by_table ? kByTable : 0, 0)) {}

void BatchPointer::append_arguments(std::vector<Argument>& arguments, Argument::Kind buffer, int64_t stride,
                                    Type element, int64_t first_matrix) {
  Signature(arguments).vectors("", element, buffer, stride, first_matrix);
}

MatrixView::MatrixView(Kernel& k, const std::string& name, const MatrixShape& shape)
    : shape_(shape),
      batch_(k, name, shape.element, shape.by_table),
      ld_(k.parameter(name + "_ld", Type::kI64)) {}

void MatrixView::append_arguments(std::vector<Argument>& arguments, Argument::Kind buffer,
                                  const Storage& storage, Type element, int64_t first_matrix) {
  BatchPointer::append_arguments(arguments, buffer, storage.batch_stride, element, first_matrix);
  arguments.push_back({Argument::Kind::kInteger, storage.ld});
}

MatrixView MatrixView::matrix(const Value& index) const {
  MatrixView view = *this;
  view.data_ = batch_.of(index);
  return view;
}

MatrixView MatrixView::without_first(int rows, int columns) const {
  MatrixView view = *this;
  if (rows > 0 || columns > 0) view.data_ = at(rows, columns);
  view.shape_.rows = shape_.rows - rows;
  view.shape_.columns = shape_.columns - columns;
  return view;
}

MatrixView MatrixView::reaching(int64_t rows, int64_t columns) const {
  MatrixView view = *this;
  view.check_rows_ = !is_known_at_least(shape_.rows, rows);
  view.check_columns_ = !is_known_at_least(shape_.columns, columns);
  return view;
}

void MatrixView::with_widest_access(const std::function<void(const MatrixView&)>& body) const {
  const bool has_part_of_a_run = shape_.rows.is_literal() && !is_known_multiple(shape_.rows, kRun);
  if (shape_.order != Order::kColumnMajor || has_part_of_a_run) return body(*this);
  MatrixView wide = *this;
  wide.vector_ = true;
  data_.kernel().if_else(
      is_aligned(shape_.rows, kRun), [&] { body(wide); }, [&] { body(*this); });
}

MatrixView MatrixView::streaming() const {
  MatrixView view = *this;
  view.streaming_ = true;
  return view;
}

Value MatrixView::is_aligned() const {
  return ((data_.address().bits_as(Type::kI64) & 15) == 0) &
         ((ld_ & (16 / size_bytes(shape_.element) - 1)) == 0);
}

Value MatrixView::is_aligned(const Value& size, int factor) const {
  if (!size.is_literal()) return is_aligned() & (size % factor == 0);
  return is_known_multiple(size, factor) ? is_aligned() : Value(false);
}

MatrixColumn MatrixView::column(const Value& index, const Value& first_row) const {
  return {*this, index, first_row};
}

Pointer MatrixView::at(const Value& row, const Value& column) const {
  return data_ + (shape_.order == Order::kColumnMajor ? column * ld_ + row : row * ld_ + column);
}

// Loads clamp their addresses rather than branch, so that all of them are in flight together.
MatrixColumn::MatrixColumn(const MatrixView& view, const Value& index, const Value& first_row)
    : view_(view),
      in_matrix_(view.check_columns_ ? index < view.shape_.columns : Value(true)),
      rows_left_(view.shape_.rows - first_row) {
  const Value clamped = view.check_columns_ ? min(index, view.shape_.columns - 1) : index;
  top_ =
      down(view.data_ + (view.shape_.order == Order::kColumnMajor ? clamped * view.ld_ : clamped), first_row);
}

Pointer MatrixColumn::down(const Pointer& from, const Value& rows) const {
  return from + (view_.shape_.order == Order::kColumnMajor ? rows : rows * view_.ld_);
}

Value MatrixColumn::inside(const Value& rows_down) const {
  return view_.check_rows_ ? (rows_down < rows_left_) & in_matrix_ : in_matrix_;
}

Values MatrixColumn::load_run(const Value& rows_down) const {
  constexpr int kRun = MatrixView::kRun;
  const Value start = top_.kernel().constant(Type::kI32, rows_down);
  const bool whole_runs = !view_.check_rows_ || view_.vector_ || is_known_multiple(view_.shape_.rows, kRun);
  const Pointer first = down(top_, view_.check_rows_ ? min(start, rows_left_ - kRun) : start);
  Values run = view_.vector_ ? first.load(kRun) : Values(kRun);
  for (int i = 0; i < kRun; ++i) {
    if (!view_.vector_)
      run[i] = (whole_runs ? down(first, i) : down(top_, min(start + i, rows_left_ - 1))).load();
    run[i] = where(inside(whole_runs ? start : start + i), run[i], 0);
  }
  return run;
}

void MatrixColumn::store_run(const Value& rows_down, const Values& run) const {
  Kernel& k = top_.kernel();
  int rows_in_last_run = MatrixView::kRun;  // At least.
  while (rows_in_last_run > 1 && !is_known_multiple(view_.shape_.rows - rows_in_last_run, MatrixView::kRun))
    --rows_in_last_run;
  const Pointer first = down(top_, rows_down);
  k.if_then(inside(rows_down), [&] {
    if (view_.vector_) return view_.streaming_ ? store_streaming(first, run) : first.store(run);
    for (int i = 0; i < MatrixView::kRun; ++i) {
      k.if_then(view_.check_rows_ && i >= rows_in_last_run ? rows_down < rows_left_ - i : Value(true),
                [&] { down(first, i).store(run[i]); });
    }
  });
}

std::string kernel_name(const std::string& template_name, const Problem& problem, Sizes sizes) {
  const std::array<std::string, 3> modes = {"qr_", "qr_complete_", "qr_r_"};
  const std::array<std::string, 5> operations = {
      "geqrf_", problem.positive ? "orgqr_positive_" : "orgqr_", problem.transpose ? "ormqr_t_" : "ormqr_",
      modes.at(static_cast<size_t>(problem.mode)) + (problem.positive ? "positive_" : ""), "lstsq_"};
  std::string name = operations.at(static_cast<size_t>(problem.operation)) + template_name;
  if (problem.pivoting) name += "_pivoted";
  if (problem.complex) {
    name += std::string(problem.conjugated ? "_conjugated" : "") + (problem.scalar == Scalar::kF64 ? "_c128_"
                                                                    : problem.full_range ? "_c64_range_"
                                                                                         : "_c64_");
  } else {
    name += problem.scalar == Scalar::kF64 ? "_f64_" : problem.full_range ? "_f32_range_" : "_f32_";
  }
  if (sizes == Sizes::kAny) {
    name += "any";
  } else if (problem.size_class) {
    name += "upto" + std::to_string(problem.size_class->rows);
  } else {
    name += std::to_string(problem.m) + "x" + std::to_string(problem.n);
    if (takes_reflectors(problem)) name += "_k" + std::to_string(problem.reflectors);
  }
  const bool solves = problem.operation == Operation::kLeastSquares;
  if (solves) name += "_k" + std::to_string(problem.right_hand_sides);
  name += {'_', storage_letter(problem.a), storage_letter(problem.h)};
  if (problem.operation == Operation::kOrmqr || solves) name += storage_letter(problem.c);
  if (problem.operation == Operation::kQr) name += storage_letter(problem.r);
  return (solves ? problem.status_stride : problem.tau_stride) == kByTable ? name + 'T' : name;
}

ProblemSizes::ProblemSizes(Signature signature, const Problem& problem) {
  const auto size = [&](const char* name, int64_t value) {
    return declare_size(signature, problem.size_class.has_value(), name, value);
  };
  m = size("m", problem.m);
  n = size("n", problem.n);
  reflectors = size("reflectors", reflector_count(problem));
  if (problem.operation != Operation::kQr) return;
  q_columns = size("q_columns", problem.q_columns());
  r_rows = size("r_rows", problem.r_rows());
}

ProblemParameters::ProblemParameters(Kernel& k, const Problem& problem)
    : sizes(Signature(k), problem),
      a(k, "a",
        matrix_shape(sizes.m, takes_reflectors(problem) ? sizes.reflectors : sizes.n, problem.scalar,
                     problem.a)),
      h(k, "h",
        matrix_shape(sizes.m, problem.operation == Operation::kQr ? sizes.q_columns : sizes.n, problem.scalar,
                     problem.h)),
      tau(k, "tau", value_type(problem.scalar), problem.tau_stride == kByTable),
      batch(k.parameter("batch", Type::kI32)) {
  if (problem.operation == Operation::kOrmqr) {
    c.emplace(k, "c", matrix_shape(sizes.m, sizes.n, problem.scalar, problem.c));
  } else if (problem.operation == Operation::kQr) {
    r.emplace(k, "r", matrix_shape(sizes.r_rows, sizes.n, problem.scalar, problem.r));
  }
}

std::vector<Argument> ProblemParameters::arguments(const Problem& problem, int64_t first, int64_t count) {
  const Type element = value_type(problem.scalar);
  std::vector<Argument> arguments;
  [[maybe_unused]] const ProblemSizes sizes(Signature(arguments), problem);
  MatrixView::append_arguments(arguments, Argument::Kind::kInput, problem.a, element, first);
  MatrixView::append_arguments(arguments, Argument::Kind::kOutput, problem.h, element, first);
  BatchPointer::append_arguments(arguments, Argument::Kind::kTau, problem.tau_stride, element, first);
  arguments.push_back({Argument::Kind::kInteger, count});
  if (problem.operation == Operation::kOrmqr) {
    MatrixView::append_arguments(arguments, Argument::Kind::kOperand, problem.c, element, first);
  } else if (problem.operation == Operation::kQr) {
    MatrixView::append_arguments(arguments, Argument::Kind::kR, problem.r, element, first);
  }
  return arguments;
}

}  // namespace qrjit::templates
