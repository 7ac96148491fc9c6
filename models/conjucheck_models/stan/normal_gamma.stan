// Measurements of unknown mean and precision.
data {
  int<lower=0> N;
  vector[N] x;
  real m, a;
  real<lower=0> kappa, b;
}
parameters {
  real<lower=0> lam;
  real mu;
}
model {
  if (a > 0 && b > 0 && kappa > 0) {
    target += gamma_lpdf(lam | a, b);
    target += normal_lpdf(mu | m, inv_sqrt(kappa * lam));
  } else {
    // An improper prior: the same density, without its constant.
    target += (a - 0.5) * log(lam) - lam * (b + kappa * square(mu - m) / 2);
  }
  target += normal_lpdf(x | mu, inv_sqrt(lam));
}
