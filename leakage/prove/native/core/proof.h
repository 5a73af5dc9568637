/* One proof. It follows the library's constructors, and then the lives of its contexts. */
#pragma once

#include "core/lives.h"
#include "core/runtime.h"

class Proof {
  public:
    Proof(const Image &image, const FrontEnd &front_end, const Request &request);

    /* Returns the answer as a JSON object. */
    std::string run();

  private:
    bool construct();
    void start_goroutine(const GoProgram &go);

    const FrontEnd &front_end_;
    const Request &request_;
    Machine machine_;
    Program program_;
    Runtime runtime_;
    Caller caller_;
    Lives lives_;
    Path start_;
};
