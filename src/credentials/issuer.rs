//! Gets an account's token: reads its secrets, and logs in with them if it has a login.
//!
//! The scrubber learns each secret before anything can send it. When to ask again is decided in `credential`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::auth::TokenStamp;
use super::jwt::SigningKey;
use super::renewal::{self, Replacement};
use super::token::{Lifetime, LoginGrant, Token};
use super::{Scrubber, secret};
use crate::config::{Account, Api, Auth, Login, Placeholder, Reader, Secret, Text, stable_hash};
use crate::http::Transport;
use crate::protocol::{Exchange, LoginResponse, SecretValues, login_request};
use crate::time::Time;

pub struct Issuer {
    api: Arc<Api>,
    account: usize,
    scrubber: Arc<Scrubber>,
    /// For requests to the login's origin, if the account has a login.
    transport: Option<Transport>,
    grant_file: PathBuf,
    is_aborted: AtomicBool,
}

/// What the user supplies for an account.
pub struct Supplied {
    secrets: SecretValues,
    key: Option<SigningKey>,
}

/// Why there is no token.
#[derive(Clone)]
pub struct NoToken {
    pub error: String,
    /// The fingerprint of the secrets that a login failed with. `None` if they could not even be read.
    pub fingerprint: Option<u64>,
}

impl Supplied {
    pub fn fingerprint(&self) -> u64 {
        let key = self.key.as_ref().map(SigningKey::public_part);
        let parts: Vec<_> = self.secrets.values().map(str::as_bytes).chain(key).collect();
        if parts.is_empty() { 0 } else { stable_hash(&parts.join(&b'\n')) & u64::from(u32::MAX) }
    }
}

impl Issuer {
    pub fn new(api: &Arc<Api>, account: usize, database: &Path, scrubber: &Arc<Scrubber>) -> Result<Issuer, String> {
        let config = &api.accounts[account];
        Ok(Issuer {
            api: Arc::clone(api),
            account,
            scrubber: Arc::clone(scrubber),
            transport: config.login.as_ref().map(|login| Transport::new(api, &login.url)).transpose()?,
            grant_file: LoginGrant::path(database, api, config),
            is_aborted: false.into(),
        })
    }

    pub fn account(&self) -> &Account {
        &self.api.accounts[self.account]
    }

    pub fn abort(&self) {
        self.is_aborted.store(true, Ordering::Relaxed);
        // Breaking off a login that renews a secret would lose the new one.
        if let Some(transport) = &self.transport
            && self.renewed().next().is_none()
        {
            transport.abort();
        }
    }

    /// All that is wrong with the account's variables and files. Runs no command, and uses no network.
    pub fn faults(&self) -> Vec<String> {
        let secrets = self.account().secrets.iter().filter(|it| it.source.program().is_none());
        let unread = secrets.filter_map(|secret| self.read(secret).err());
        let unwritable = self.renewed().filter_map(|(_, file, _)| renewal::check(file).err());
        unread.chain(self.key().err()).chain(unwritable).map(|cause| self.absent(&cause)).collect()
    }

    pub fn supplied(&self) -> Result<Supplied, String> {
        let mut secrets = SecretValues::default();
        for secret in &self.account().secrets {
            secrets.set(&secret.placeholder, &self.read(secret).map_err(|cause| self.absent(&cause))?);
        }
        Ok(Supplied { secrets, key: self.key().map_err(|cause| self.absent(&cause))? })
    }

    /// The token of an earlier run's login, which may have expired.
    pub fn kept(&self) -> Option<Token> {
        let grant = self.account().login.as_ref().and_then(|_| LoginGrant::load(&self.grant_file))?;
        let supplied = self.supplied().ok()?;
        let fits =
            (grant.credential_hash, grant.fingerprint) == (self.account().credential_hash, supplied.fingerprint());
        fits.then(|| self.token(&supplied, Some(&grant)).ok())?
    }

    pub fn issue(&self) -> Result<Token, NoToken> {
        let _locks = renewal::lock(self.renewed().map(|(_, file, _)| file));
        let mut supplied = self.supplied().map_err(|error| NoToken { error, fingerprint: None })?;
        let grant = self.account().login.as_ref().map(|login| self.log_in(login, &mut supplied)).transpose();
        let token = grant.and_then(|grant| self.token(&supplied, grant.as_ref()));
        token.map_err(|cause| NoToken { error: self.absent(&cause), fingerprint: Some(supplied.fingerprint()) })
    }

    /// Renewed secrets are replaced on disk and in `supplied`, even if no token comes with them.
    fn log_in(&self, login: &Login, supplied: &mut Supplied) -> Result<LoginGrant, String> {
        let replacements: Vec<_> =
            self.renewed().map(|(_, file, _)| Replacement::new(file)).collect::<Result<_, _>>()?;
        let asked_at = Time::now();
        let mut secrets = supplied.secrets.clone();
        if let (Some(key), Some(jwt)) = (&supplied.key, &login.jwt) {
            self.set(&mut secrets, &Placeholder::Jwt, &key.sign(&jwt.claims, asked_at)?);
        }
        let fail = |cause: &str, cure: &str| {
            let server = login.url.origin().ascii_serialization();
            format!("the login at {server} {}; {cure}", self.scrubber.scrub_error(cause))
        };
        let response = self.ask(login, &secrets).map_err(|cause| fail(&cause, "check its address"))?;
        let is_success = (200..300).contains(&response.status);
        let read = |reader| response.text(reader).filter(|_| is_success).map(|text| secret::checked(text.as_bytes()));

        for ((placeholder, _, reader), replacement) in self.renewed().zip(replacements) {
            // A server that leaves it out means that the old one still serves.
            if let Some(Ok(new)) = read(reader) {
                self.set(&mut supplied.secrets, placeholder, &new);
                replacement.commit(&new)?;
            }
        }
        let token = read(&login.token).unwrap_or_else(|| {
            Err(format!("answered {} ({})", response.status, response.reason().as_deref().unwrap_or("no token")))
        });
        let cure = match (is_success, self.renewed().next()) {
            (true, _) => "check the login's `token`, which says where the response holds it".to_owned(),
            (false, Some((_, file, _))) => format!("if {} is used up, put a new secret in it", file.display()),
            (false, None) => "check the account's secrets and its `login` or `oauth`".to_owned(),
        };
        let grant = LoginGrant {
            token: token.map_err(|cause| fail(&cause, &cure))?,
            lifetime: response.expiry(login, asked_at).map(|until| Lifetime { from: asked_at, until }),
            credential_hash: self.account().credential_hash,
            fingerprint: supplied.fingerprint(),
        };
        if let Err(error) = grant.save(&self.grant_file) {
            log::warn!("the next run must log in again, as {} cannot be written: {error}", self.grant_file.display());
        }
        Ok(grant)
    }

    /// A redirect is not followed, so the secrets go to the login's origin only.
    fn ask(&self, login: &Login, secrets: &SecretValues) -> Result<LoginResponse, String> {
        let transport = self.transport.as_ref().expect("a login has a transport");
        let mut requests = login.requests.iter().peekable();
        loop {
            let (template, auth) = requests.next().expect("a login has a request");
            let mut request = login_request(login, template, secrets)?;
            self.stamp("login", auth, &[], secrets)?.apply(&mut request);
            match transport.send(request, self.api.timeout, false) {
                Exchange::Answered(it) if matches!(it.status, 400 | 401 | 403) && requests.peek().is_some() => {}
                Exchange::Answered(response) => return Ok(LoginResponse::new(response)),
                Exchange::Cut { error, .. } | Exchange::Unsent(error) => {
                    return Err(format!("gave no answer: {error}"));
                }
            }
        }
    }

    fn token(&self, supplied: &Supplied, grant: Option<&LoginGrant>) -> Result<Token, String> {
        let mut secrets = supplied.secrets.clone();
        if let Some(grant) = grant {
            self.set(&mut secrets, &Placeholder::Token, &grant.token);
        }
        let lacks_token = self.api.auth.holds(&Placeholder::Token) && secrets.get(&Placeholder::Token).is_none();
        let auth = if lacks_token { &Auth::None } else { &self.api.auth };
        let stamp = self.stamp("auth", auth, &self.account().headers, &secrets)?;
        let lifetime = grant.and_then(|grant| grant.lifetime);
        Ok(Token { secrets, stamp, fingerprint: supplied.fingerprint(), lifetime, has_worked: false.into() })
    }

    fn stamp(
        &self,
        role: &str,
        auth: &Auth,
        headers: &[(http::HeaderName, Text)],
        secrets: &SecretValues,
    ) -> Result<TokenStamp, String> {
        let stamp = TokenStamp::new(auth, headers, secrets)?;
        if let Some(encoded) = &stamp.encoded {
            self.learn(role, encoded);
        }
        Ok(stamp)
    }

    fn renewed(&self) -> impl Iterator<Item = (&Placeholder, &PathBuf, &Reader)> {
        self.account().secrets.iter().filter_map(|it| Some((&it.placeholder, it.file()?, it.renewed.as_ref()?)))
    }

    fn key(&self) -> Result<Option<SigningKey>, String> {
        let jwt = self.account().login.as_ref().and_then(|login| login.jwt.as_ref());
        jwt.map(|jwt| SigningKey::read(&jwt.key_file)).transpose()
    }

    fn read(&self, secret: &Secret) -> Result<String, String> {
        secret::read(secret, &self.is_aborted).inspect(|value| self.learn(&secret.placeholder.to_string(), value))
    }

    fn set(&self, secrets: &mut SecretValues, placeholder: &Placeholder, value: &str) {
        self.learn(&placeholder.to_string(), value);
        secrets.set(placeholder, value);
    }

    fn learn(&self, role: &str, value: &str) {
        self.scrubber.learn(&format!("{}/{role}", self.account().name), value);
    }

    fn absent(&self, cause: &str) -> String {
        format!("account {}/{} has no token: {cause}", self.api.name, self.account().name)
    }
}
