// A random walk seen through noise.
data {
  int<lower=1> N;
  vector[N] y;
  real<lower=0> sigma, step;
  real m;
  real<lower=0> precision;
}
parameters {
  vector[N] level;
}
model {
  target += normal_lpdf(level[1] | m, inv_sqrt(precision));
  target += normal_lpdf(level[2:N] | level[1:N - 1], step);
  target += normal_lpdf(y | level, sigma);
}
