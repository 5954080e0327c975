// A child process that opens descriptors where its parent cannot go, such as in other namespaces.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "lab/process.h"

namespace hicain::lab {

class Errand {
 public:
  // What the child has of its parent.
  class Parent {
   public:
    explicit Parent(int socket) : socket_(socket) {}
    // Up to four descriptors, for one receive().
    void hand_over(std::initializer_list<int> descriptors) const;
    void await_go_ahead() const;

   private:
    int socket_;
  };

  explicit Errand(const std::function<void(const Parent&)>& work);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand();

  [[nodiscard]] pid_t pid() const { return child_->pid(); }
  // Throws what the child threw.
  std::vector<runtime::Fd> receive(size_t count);
  void go_ahead();

 private:
  runtime::Fd socket_;
  std::optional<Process> child_;
};

}  // namespace hicain::lab
