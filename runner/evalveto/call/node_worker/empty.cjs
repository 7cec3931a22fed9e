// What the worker loads in place of a module that only a bundler reads.
