// Two clusters of unknown means, which are not ordered.
data {
  int<lower=0> N;
  vector[N] x;
  real<lower=0> sigma;
  real<lower=0, upper=1> weight;
  real m;
  real<lower=0> precision;
}
parameters {
  vector[2] mu;
}
model {
  target += normal_lpdf(mu | m, inv_sqrt(precision));
  for (n in 1:N) {
    target += log_mix(weight, normal_lpdf(x[n] | mu[1], sigma), normal_lpdf(x[n] | mu[2], sigma));
  }
}
